//! The scheduler's guide quotes the example, which is what gets compiled and run.

#[test]
fn each_block_of_the_guide_is_part_of_the_example() {
    let guide = include_str!("../../docs/scheduler.md");
    let example = include_str!("../../store/examples/scheduler.rs");
    let blocks = guide.split("```rust\n").skip(1).filter_map(|rest| rest.split("```").next());
    let (quoted, strayed): (Vec<_>, Vec<_>) = blocks.partition(|block| example.contains(block));
    assert_eq!((quoted.is_empty(), strayed), (false, Vec::new()));
}
