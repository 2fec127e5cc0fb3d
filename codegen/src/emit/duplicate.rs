//! Emits a CPU stage that is a [`Duplicate`], as a call of its original.

use inkwell::IntPredicate;
use inkwell::values::InstructionOpcode as Code;
use quadrille_ir::schedule::Duplicate;
use quadrille_ir::{Const, LaunchParam, Scalar, record};

use super::llvm::{Llvm, built};

/// Emits the body of the function that `ll` is building. `original` is the symbol of the function that it calls.
pub(crate) fn emit(ll: &Llvm, duplicate: &Duplicate, original: &str) {
    let word = ll.ty(Scalar::U64, 1);
    let word_at = |words, index: usize| ll.offset(words, word, ll.int(Scalar::U64, index as u64));
    let room = duplicate.launch_params.iter().map(|(read, _)| read.0 + 1).max().unwrap_or(1);
    let rearranged = ll.alloca(ll.array(Scalar::U64, room));
    for &(read, given) in &duplicate.launch_params {
        let value = ll.load(word, word_at(ll.param(0).into_pointer_value(), given.index()));
        let shift = if read == LaunchParam::FRAME { duplicate.frame_shift } else { 0 };
        ll.store(word_at(rearranged, read.index()), ll.binary(Code::Add, value, ll.int(Scalar::U64, shift)));
    }
    let args = [rearranged.into(), ll.param(1), ll.param(2), ll.param(3)];
    let has_faulted = ll.call_for(original, &[], &args, ll.ty(Scalar::U32, 1));

    let reported = || duplicate.sites.iter().map(|(reported, _)| reported.0);
    if let Some((first, last)) = reported().min().zip(reported().max()) {
        // The record counts the sites from 1.
        let mut own_sites = vec![Const::from(0u64); (last - first + 1) as usize];
        duplicate
            .sites
            .iter()
            .for_each(|(reported, own)| own_sites[(reported.0 - first) as usize] = u64::from(own.0 + 1).into());
        let end = ll.block();
        ll.continue_if(ll.icmp(IntPredicate::NE, has_faulted, ll.int(Scalar::U32, 0)), end);
        let place = word_at(ll.param(2).into_pointer_value(), record::SITE);
        let index = ll.binary(Code::Sub, ll.load(word, place), ll.int(Scalar::U64, first + 1));
        let entry = ll.ty(Scalar::U32, 1);
        let own = ll.load(entry, ll.offset(ll.table(Scalar::U32, &own_sites, 0), entry, index));
        ll.store(place, ll.cast(Code::ZExt, own, word));
        ll.jump(end);
        ll.position(end);
    }
    built(ll.builder.build_return(Some(&has_faulted)));
}
