//! Turns the code of a piece or of a pass into a lowered kernel, like one that a user has written.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::piece::PieceBuilder;
use crate::autodiff::context::shared_item;
use crate::autodiff::markers;
use crate::builder::{Builder, Rewrite, rewrite};
use crate::lower::Lowered;
use crate::passes::dead_code;
use crate::{Buffer, LaunchParam, Module, Op, ParallelLoop, Region, Stmt, Storage, Trust, Value};

impl PieceBuilder<'_> {
    /// Returns `body` as a kernel of its own. With `trust`, that is what is promised about its loops.
    pub(super) fn finish(
        &mut self,
        body: &Region,
        name: String,
        first_free: LaunchParam,
        trust: Option<Trust>,
    ) -> Arc<Lowered> {
        // The kernel that runs the piece has none of the extras, so it must not have their buffers either.
        let mut module = self.code.module.clone();
        for (buffer, data) in self.code.module.buffers() {
            if data.base().is_some_and(|base| base >= first_free) {
                module.buffer_mut(buffer).storage = Storage::Local;
            }
        }
        let body = markers::remove(&mut module, body, 0);
        let mut body = rewrite(&mut module, &body, &mut WithoutPeeks);
        dead_code::remove(&module, &mut body);
        let mut loops = Vec::new();
        for stmt in &mut body.stmts {
            let Op::Parallel(info) = &stmt.op else { continue };
            let mut info = ParallelLoop { number: loops.len(), trust: trust.unwrap_or(info.trust), ..(**info).clone() };
            let mut shared = BTreeSet::new();
            stmt.walk(&mut |inner| shared.extend(shared_buffer(&module, &inner.op)));
            info.shared.items.retain(|item| item.buffers.iter().any(|buffer| shared.contains(buffer)));
            shared.retain(|buffer| !info.shared.items.iter().any(|item| item.buffers.contains(buffer)));
            info.shared
                .items
                .extend(shared.into_iter().map(|buffer| shared_item(&module, buffer, module.location(info.loc))));
            loops.push(Arc::new(info));
            stmt.op = Op::Parallel(loops[loops.len() - 1].clone());
        }
        body.walk_mut(&mut |stmt| stmt.loc.access = 0);
        module.number_accesses(&mut body);
        let Lowered { location, options, .. } = &self.split.kernel;
        Arc::new(Lowered {
            name,
            location: location.clone(),
            options: *options,
            module,
            body,
            loops,
            first_free,
            changes: None,
        })
    }
}

fn shared_buffer(module: &Module, op: &Op) -> Option<Buffer> {
    match *op {
        Op::DeclareShared(buffer) | Op::Collective(crate::Collective { scope: crate::Scope::Block(buffer), .. }) => {
            Some(buffer)
        }
        _ => op.access().map(|own| own.0).filter(|&buffer| matches!(module.buffer(buffer).storage, Storage::Shared(_))),
    }
}

/// The rewrite that turns each peek into an atomic load, since lowered code has no peeks.
struct WithoutPeeks;

impl Rewrite for WithoutPeeks {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        match stmt.op {
            Op::Peek(buffer) => vec![b.value(Op::AtomicLoad(buffer), args, b.buffer(buffer).ty)],
            _ => b.copy_stmt(self, stmt, args),
        }
    }
}
