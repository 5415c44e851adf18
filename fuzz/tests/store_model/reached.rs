//! Counts the situations that the generated runs reach, so that the test cannot quietly go slack.

use std::cell::RefCell;
use std::collections::BTreeMap;

macro_rules! classes {
    ($($class:ident)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Class { $($class),* }

        const CLASSES: &[Class] = &[$(Class::$class),*];
    };
}

classes! {
    ArmedFired ArmedQuiet
    FiredByAddedRead
    LateFired LateQuiet
    PastRingFiredByWrite PastRingFiredByDelete PastRingQuiet PastRingWithOpenIterator
    NarrowedFired NarrowedQuiet NarrowedAtBothEnds NarrowedWhileArmed
    RowCameAndWent
    Rearmed
    Abandoned
    LiveNews LiveEqualResult
    UniqueKeyRefused WriteUndoneInItsTransaction
    DeepTree
}

#[derive(Debug, Default)]
pub struct Reached(RefCell<BTreeMap<Class, usize>>);

impl Reached {
    pub fn note(&self, class: Class) {
        *self.0.borrow_mut().entry(class).or_default() += 1;
    }

    pub fn note_if(&self, class: Class, reached: bool) {
        if reached {
            self.note(class);
        }
    }

    pub fn assert_each_at_least(&self, times: usize) {
        let counts = self.0.borrow();
        println!("{counts:#?}");
        for class in CLASSES {
            assert!(counts.get(class) >= Some(&times), "too few runs reach {class:?}");
        }
    }
}
