use super::{STORE, assert_fails, launch, load, one_block, results, run};
use crate::status::ILLEGAL_INSTRUCTION;

const FIRST: &str = "setp.eq.u32 %p1, %r0, 0;";

#[test]
fn all_threads_must_reach_the_same_barrier() {
    assert_fails(run(40, &format!("{FIRST} @%p1 ret; bar.sync 0;")), ILLEGAL_INSTRUCTION, "thread 0 exited");
    assert_fails(
        run(40, &format!("{FIRST} @%p1 bar.sync 0; @!%p1 bar.sync 0;")),
        ILLEGAL_INSTRUCTION,
        "thread 1 waits",
    );
}

#[test]
fn a_missing_barrier_changes_the_result() {
    let all_see_the_store = |barrier| {
        let body = format!("{FIRST} @%p1 st.shared.b32 [arena], 3; {barrier} ld.shared.b32 %r1, [arena]; {STORE}");
        let (mut context, function) = load(&body).unwrap();
        (0..2).all(|_| launch(&mut context, function, one_block(64)).unwrap() == [3; 64])
    };
    assert!(all_see_the_store("bar.sync 0;"));
    assert!(!all_see_the_store(""));
}

#[test]
fn a_barrier_reduces_over_the_block() {
    assert_eq!(results(40, &format!("{FIRST} bar.red.popc.u32 %r1, 0, !%p1;")), [39; 40]);
    for (operation, expected) in [("or", 1), ("and", 0)] {
        let body = format!("{FIRST} bar.red.{operation}.pred %p2, 0, %p1; selp.b32 %r1, 1, 0, %p2;");
        assert_eq!(results(40, &body), [expected; 40]);
    }
}

#[test]
fn a_shuffle_needs_the_lanes_of_its_mask() {
    let shuffle = "shfl.sync.idx.b32 %r1, %r0, 1, 31, -1;";
    assert_fails(run(32, &format!("{FIRST} @%p1 ret; {shuffle}")), ILLEGAL_INSTRUCTION, "thread 0 exited");
    assert_fails(run(32, &format!("{FIRST} @!%p1 {shuffle} bar.sync 0;")), ILLEGAL_INSTRUCTION, "thread 0 waits");
    assert_fails(run(40, shuffle), ILLEGAL_INSTRUCTION, "lane 8, which the block does not have");
    assert_fails(run(2, "shfl.sync.idx.b32 %r1, %r0, 0, 31, 1;"), ILLEGAL_INSTRUCTION, "not in its own mask");
}

#[test]
fn warp_operations_exchange_values() {
    assert_eq!(results(64, "shfl.sync.idx.b32 %r1, %r0, 1, 31, -1;"), [[1; 32], [33; 32]].concat());
    assert_eq!(results(4, "shfl.sync.bfly.b32 %r1, %r0, 1, 31, 15;"), [1, 0, 3, 2]);
    assert_eq!(results(4, "shfl.sync.up.b32 %r1, %r0, 1, 0, 15;"), [0, 0, 1, 2]);
    assert_eq!(results(4, "shfl.sync.down.b32 %r1|%p1, %r0, 1, 0x1e1f, 15; @!%p1 mov.b32 %r1, 9;"), [1, 9, 3, 9]);
    assert_eq!(results(4, &format!("{FIRST} vote.sync.ballot.b32 %r1, !%p1, 15;")), [14; 4]);
    assert_eq!(results(4, "sub.s32 %r2, %r0, 1; redux.sync.min.s32 %r1, %r2, 15;"), [u32::MAX; 4]);
    assert_eq!(results(3, "activemask.b32 %r1;"), [1, 2, 4]);
    assert_eq!(results(3, "mov.u32 %r1, %lanemask_gt;"), [!1, !3, !7]);
}
