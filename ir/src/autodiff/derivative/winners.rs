//! Makes the passes for a loop that gathers minima, maxima or products. `extremes.rs` explains them.

use super::piece::{Draft, PieceBuilder};
use crate::autodiff::context::Context;
use crate::autodiff::elementwise;
use crate::autodiff::extremes::Extreme;
use crate::autodiff::reverse::Hook;
use crate::builder::Builder;
use crate::{Buffer, CompileError, Op, Region, Rmw, Value};

impl PieceBuilder<'_> {
    /// Adds the passes that tell each iteration its share of a minimum, a maximum or a product.
    pub(super) fn find_extremes(&mut self) -> Result<(), CompileError> {
        let extremes: Vec<Extreme> = self.context.extremes.values().copied().collect();
        if extremes.is_empty() {
            return Ok(());
        }
        let kept: Vec<Buffer> = extremes.iter().flat_map(|extreme| [extreme.result, extreme.tally]).collect();
        let for_updates = |is_first: bool| -> Hook {
            Box::new(move |b, context, stmt, args, _| {
                let (Op::Update(buffer, op) | Op::Atomic(buffer, op)) = stmt.op else { return };
                match context.extremes.get(&buffer).zip(context.iteration) {
                    Some((extreme, _)) if is_first => extreme.gather(b, op, args),
                    Some((extreme, iteration)) if !extreme.is_product => extreme.elect(b, iteration, args),
                    _ => {}
                }
            })
        };
        let mut first = self.for_elements(&extremes, |b, extreme, index| extreme.start(b, index));
        first.stmts.extend(self.replay_for(&kept, |_| (for_updates(true), Box::new(|_, _| {})))?.stmts);
        self.drafts.push(Draft::new("extremes", first));
        if extremes.iter().any(|extreme| !extreme.is_product) {
            let second = self.replay_for(&kept, |_| (for_updates(false), Box::new(|_, _| {})))?;
            self.drafts.push(Draft::new("winners", second));
        }
        Ok(())
    }

    fn for_elements(&mut self, extremes: &[Extreme], body: impl Fn(&mut Builder, Extreme, &[Value])) -> Region {
        let loc = self.code.body.stmts.last().map_or(Default::default(), |last| last.loc);
        let mut b = Builder::new(&mut self.code.module, loc);
        for &extreme in extremes {
            let dims = b.buffer(extreme.buffer).dims.clone();
            let shape = b.shape(extreme.buffer);
            elementwise::each_element(&mut b, &shape, |b, element| {
                b.each_index(&dims, element, &mut |b, index| body(b, extreme, index));
            });
        }
        b.finish()
    }

    /// Adds the pass that multiplies the twin of each product's old value by the other factors.
    pub(super) fn scale_products(&mut self) {
        let products: Vec<Extreme> = self.context.extremes.values().copied().filter(|own| own.is_product).collect();
        let Context { arithmetic, ref twins, .. } = self.context;
        let twins = twins.clone();
        let body = self.for_elements(&products, |b, product, index| {
            let old = b.load(product.buffer, index);
            let partial = product.partial(b, Rmw::Mul, &[&[old], index].concat());
            let d = b.load(twins[&product.buffer], index);
            let scaled = arithmetic.times(b, d, partial);
            b.store(twins[&product.buffer], index, scaled);
        });
        self.drafts.extend((!products.is_empty()).then(|| Draft::new("products", body)));
    }
}
