//! Makes the kernels that the runtime applies to whole twins, whatever their type of element.

use std::panic::Location;
use std::sync::Arc;

use crate::builder::Builder;
use crate::fault::{FaultKind, FaultSite};
use crate::lower::{Lowered, Options};
use crate::{
    ArrayLayout, Buffer, LaunchParam, Loc, Module, Op, ParallelLoop, Pure, Rmw, Scalar, SharedArena, Storage, Sums,
    Trust, Type, Value,
};

/// What a kernel does to each element of its first array, given that of its second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Elementwise {
    /// It adds the floats.
    Add,
    /// It copies all but the floats, such as the tags of enums.
    CopyRest,
    /// It sets the flag if the floats differ in any bit.
    Compare,
    /// It faults, at this line, if the flag is set and a float of the first array is not zero. It does not use the
    /// second array.
    Doubt(&'static Location<'static>),
}

impl Elementwise {
    /// Returns whether the kernel writes its first array.
    pub fn writes(self) -> bool {
        matches!(self, Self::Add | Self::CopyRest)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Add => "copy (adjoint)",
            Self::CopyRest => "variants of a derivative",
            Self::Compare | Self::Doubt(_) => "check of a shared array",
        }
    }
}

const UNSEEN_WRITE: &str = "the derivative depends on an array that another library has written since the tape last used it\n\
                            help: if the new values are meant to count as constants, `detach` the array after that write";

/// Adds the buffers of an array whose address is in `base`.
pub(super) fn array_buffers(
    module: &mut Module,
    name: &str,
    ty: &Type,
    layout: &ArrayLayout,
    base: LaunchParam,
) -> Vec<Buffer> {
    let buffers = ty.channels().into_iter().map(|channel| {
        let dims: Vec<u64> = channel.axes.iter().map(|axis| axis.0).collect();
        module.add_buffer(
            name,
            channel.ty,
            &dims,
            Storage::Array { base, layout: layout.clone(), element: ty.size(), channel },
        )
    });
    buffers.collect()
}

/// Builds `body` for each index of `shape`, in a parallel loop if that has any axes.
pub(super) fn each_element(b: &mut Builder, shape: &[Value], body: impl FnOnce(&mut Builder, &[Value])) {
    let Some(count) = shape.iter().copied().reduce(|a, c| b.mul(a, c)) else { return body(b, &[]) };
    let info = ParallelLoop {
        number: 0,
        loc: b.loc,
        extents: vec![None; shape.len()],
        block_dim: None,
        whole_blocks: false,
        trust: Trust::Independent,
        sums: Sums::Usual,
        own_rows: Vec::new(),
        is_fusable: false,
        fused: Vec::new(),
        shared: SharedArena::default(),
    };
    let index = b.open(&vec![Scalar::U64; shape.len()]);
    body(b, &index);
    let region = b.close(&[]);
    b.add_stmt(Op::Parallel(Arc::new(info)), &[&[count], shape].concat(), vec![region], &[]);
}

/// Returns a kernel whose arguments are two arrays of one axis and one length, with elements of type `ty`. A third
/// array, of one `u32`, is the flag of the kernels that have one.
pub fn elementwise(work: Elementwise, ty: &Type, is_planar: bool) -> Lowered {
    let mut module = Module::default();
    let (file, line) = if let Elementwise::Doubt(at) = work { (at.file(), at.line()) } else { (file!(), line!()) };
    let loc = Loc::new(module.add_file(file), line);
    let layout = ArrayLayout { order: [0].into_iter().collect(), planar: is_planar };
    let first = LaunchParam::ARGUMENTS.0;
    let [targets, sources] =
        [first, first + 2].map(|base| array_buffers(&mut module, "array", ty, &layout, LaunchParam(base)));
    let flag = (!work.writes()).then(|| {
        let layout = ArrayLayout { planar: false, ..layout.clone() };
        array_buffers(&mut module, "flag", &Type::Scalar(Scalar::U32), &layout, LaunchParam(first + 4))[0]
    });
    let location = module.location(loc);
    let site = matches!(work, Elementwise::Doubt(_))
        .then(|| module.add_site(FaultSite { kind: FaultKind::Panic(UNSEEN_WRITE), location: location.clone() }));
    let mut b = Builder::new(&mut module, loc);
    let len = b.input(Scalar::U64, LaunchParam(first + 1));
    each_element(&mut b, &[len], |b, element| {
        for (&target, &source) in targets.iter().zip(&sources) {
            let data = b.buffer(target).clone();
            if data.ty.is_float() == (work == Elementwise::CopyRest) {
                continue;
            }
            b.each_index(&data.dims, element, &mut |b, index| {
                let Some(flag) = flag else {
                    let value = b.load(source, index);
                    b.modify(target, index, if work == Elementwise::Add { Rmw::Add } else { Rmw::Swap }, value);
                    return;
                };
                let (own, at) = (b.load(target, index), b.int(Scalar::U64, 0));
                if let Some(site) = site {
                    let (set, zero) = (b.load(flag, &[at]), b.zeros(&[data.ty])[0]);
                    let (is_unchanged, is_zero) = (b.with(Pure::Eq, set, 0), b.eq(own, zero));
                    let ok = b.or(is_unchanged, is_zero);
                    b.check(ok, site, &[]);
                } else {
                    let other = b.load(source, index);
                    let [own, other] = [own, other].map(|value| b.pure(Pure::Bitcast(data.ty.unsigned()), &[value]));
                    let (differs, one) = (b.ne(own, other), b.int(Scalar::U32, 1));
                    b.when(differs, |b| _ = b.value(Op::Atomic(flag, Rmw::Or), &[one, at], Scalar::U32));
                }
            });
        }
    });
    let mut body = b.finish();
    module.number_accesses(&mut body);
    let loops = body
        .stmts
        .iter()
        .filter_map(|stmt| if let Op::Parallel(info) = &stmt.op { Some(info.clone()) } else { None })
        .collect();
    Lowered {
        name: work.name().to_owned(),
        location,
        options: Options::default(),
        module,
        body,
        loops,
        first_free: LaunchParam(first + if flag.is_some() { 6 } else { 4 }),
        changes: None,
    }
}
