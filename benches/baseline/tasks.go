// The workloads on a table with random 36-byte primary keys and three
// secondary indexes, whose writes add and remove index entries.

package main

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	memdb "github.com/hashicorp/go-memdb"
)

const taskTable = "tasks"

var states = [4]string{"pending", "running", "stopping", "stopped"}

type task struct {
	id, node, job string
	state         int
	cpu           uint64
}

// longKey is as key, with room for an ID.
type longKey struct {
	n uint8
	b [39]byte
}

func makeLongKey(s string) (k longKey) {
	k.n = uint8(copy(k.b[:], s)) + 1
	return k
}

type taskIndexer func(*task) []byte

func (f taskIndexer) FromObject(obj interface{}) (bool, []byte, error) {
	return true, f(obj.(*task)), nil
}

func (taskIndexer) FromArgs(args ...interface{}) ([]byte, error) {
	k := args[0].(*longKey)
	return k.b[:k.n], nil
}

func newTaskStore() *memdb.MemDB {
	indexes := map[string]*memdb.IndexSchema{"id": {
		Name: "id", Unique: true,
		Indexer: taskIndexer(func(t *task) []byte { return encode(t.id) }),
	}}
	for name, field := range map[string]func(*task) string{
		"node":  func(t *task) string { return t.node },
		"job":   func(t *task) string { return t.job },
		"state": func(t *task) string { return states[t.state] },
	} {
		field := field
		indexes[name] = &memdb.IndexSchema{Name: name, Indexer: taskIndexer(func(t *task) []byte {
			// With room for the primary key that go-memdb appends.
			s := field(t)
			return append(append(make([]byte, 0, len(s)+len(t.id)+2), s...), 0)
		})}
	}
	db, err := memdb.NewMemDB(&memdb.DBSchema{Tables: map[string]*memdb.TableSchema{
		taskTable: {Name: taskTable, Indexes: indexes},
	}})
	check(err)
	return db
}

// id returns 32 random hexadecimal digits, grouped as in a UUID.
func (r *random) id() string {
	text := []byte("00000000-0000-0000-0000-000000000000")
	var bits, left int
	for i := range text {
		if text[i] == '-' {
			continue
		}
		if left == 0 {
			bits, left = r.below(1<<32), 8
		}
		text[i] = "0123456789abcdef"[bits&15]
		bits, left = bits>>4, left-1
	}
	return string(text)
}

// tasks is a loaded store, its rows, and the stream that goes on after theirs.
type tasks struct {
	db          *memdb.MemDB
	rows        []*task
	rng         *random
	nodes, jobs []string
}

func makeTasks(n int) *tasks {
	b := &tasks{rng: newRandom()}
	for i := 0; i < n/10; i++ {
		b.nodes = append(b.nodes, fmt.Sprintf("node-%06d", i))
	}
	for i := 0; i < n/100; i++ {
		b.jobs = append(b.jobs, fmt.Sprintf("job-%05d", i))
	}
	for i := 0; i < n; i++ {
		b.rows = append(b.rows, b.newTask(i))
	}
	return b
}

// newTask returns a row with a new ID, and the index keys of row number i.
func (b *tasks) newTask(i int) *task {
	return &task{b.rng.id(), b.nodes[i*7919%len(b.nodes)], b.jobs[i*7907%len(b.jobs)], i % 4, uint64(i)}
}

func putTasks(db *memdb.MemDB, rows ...*task) {
	txn := db.Txn(true)
	for _, t := range rows {
		check(txn.Insert(taskTable, t))
	}
	txn.Commit()
}

// fill grows a table from nothing, as often as it takes to insert 100,000 rows.
func fill() {
	const batch = 50
	var t timings
	var slowest []float64
	rows := makeTasks(*numRows).rows
	for run := 0; run < *runs; run++ {
		runtime.GC()
		var longest time.Duration
		t.add(func() (inserted int) {
			for ; inserted < 100000; inserted += len(rows) {
				db := newTaskStore()
				for at := 0; at < len(rows); at += batch {
					start := time.Now()
					putTasks(db, rows[at:at+batch]...)
					if took := time.Since(start); took > longest {
						longest = took
					}
				}
			}
			return inserted
		})
		slowest = append(slowest, float64(longest))
	}
	t.report("fill", "ns/row")
	report("fill_max", quantile(slowest, 0.5), "ns")
}

func (b *tasks) keys(n int, text func() string) []longKey {
	keys := make([]longKey, n)
	for i := range keys {
		keys[i] = makeLongKey(text())
	}
	return keys
}

func (b *tasks) presentID() string { return b.rows[b.rng.below(len(b.rows))].id }

// getAll looks up each key in a snapshot of its own.
func (b *tasks) getAll(keys []longKey, present bool) (cpu uint64) {
	for i := range keys {
		obj, err := b.db.Txn(false).First(taskTable, "id", &keys[i])
		check(err)
		require((obj != nil) == present, "a lookup gave the wrong answer")
		if present {
			cpu += obj.(*task).cpu
		}
	}
	return cpu
}

func (b *tasks) lookups(name string, present bool, id func() string) {
	keys := b.keys(1000000, id)
	measure(name, "ns/op", func() int {
		sink += int(b.getAll(keys, present))
		return len(keys)
	})
}

func (b *tasks) list(index string, size int, names []string) {
	keys := b.keys(2000000/size, func() string { return names[b.rng.below(len(names))] })
	measure(fmt.Sprintf("list%d", size), "ns/query", func() int {
		for i := range keys {
			it, err := b.db.Txn(false).Get(taskTable, index, &keys[i])
			check(err)
			n := 0
			for obj := it.Next(); obj != nil; obj = it.Next() {
				n++
				sink += int(obj.(*task).cpu)
			}
			require(n == size, "a key has the wrong number of rows")
		}
		return len(keys)
	})
}

// changeState moves a random row to the next state.
func (b *tasks) changeState() {
	i := b.rng.below(len(b.rows))
	t := *b.rows[i]
	t.state = (t.state + 1) % 4
	b.rows[i] = &t
	putTasks(b.db, &t)
}

// readers has two goroutines look up present keys, while a third may write.
func (b *tasks) readers(name string, writes bool) {
	keys := [2][]longKey{b.keys(1000000, b.presentID), b.keys(1000000, b.presentID)}
	measure(name, "ns/op", func() int {
		var reading sync.WaitGroup
		var left atomic.Int32
		for _, own := range keys {
			reading.Add(1)
			left.Add(1)
			go func(own []longKey) {
				defer reading.Done()
				defer left.Add(-1)
				b.getAll(own, true)
			}(own)
		}
		for writes && left.Load() > 0 {
			b.changeState()
		}
		reading.Wait()
		return len(keys[0]) + len(keys[1])
	})
}

func (b *tasks) rekey() {
	measure("rekey", "ns/op", func() int {
		return writeRun(50000, func() {
			for i := 0; i < 1000; i++ {
				b.changeState()
			}
		})
	})
}

// churn deletes a random row in one commit, and in the next inserts a row with
// a new ID and random index keys.
func (b *tasks) churn() {
	measure("churn", "ns/op", func() int {
		return writeRun(50000, func() {
			for n := 0; n < 1000; n += 2 {
				i := b.rng.below(len(b.rows))
				txn := b.db.Txn(true)
				check(txn.Delete(taskTable, b.rows[i]))
				txn.Commit()
				b.rows[i] = b.newTask(b.rng.below(len(b.rows)))
				putTasks(b.db, b.rows[i])
			}
		})
	})
}

func taskWorkloads() []workload {
	var b *tasks
	loaded := func(run func()) func() {
		return func() {
			if b == nil {
				b = makeTasks(*numRows)
				b.db = newTaskStore()
				for at := 0; at < len(b.rows); at += 50 {
					putTasks(b.db, b.rows[at:at+50]...)
				}
			}
			run()
		}
	}
	// The lists come before churn, which leaves keys with other numbers of rows.
	return []workload{
		{"fill", fill},
		{"hit", loaded(func() { b.lookups("hit", true, b.presentID) })},
		{"miss", loaded(func() { b.lookups("miss", false, b.rng.id) })},
		{"list10", loaded(func() { b.list("node", 10, b.nodes) })},
		{"list100", loaded(func() { b.list("job", 100, b.jobs) })},
		{"hit2", loaded(func() { b.readers("hit2", false) })},
		{"hit2_writer", loaded(func() { b.readers("hit2_writer", true) })},
		{"rekey", loaded(func() { b.rekey() })},
		{"churn", loaded(func() { b.churn() })},
	}
}
