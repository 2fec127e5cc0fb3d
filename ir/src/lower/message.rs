//! Lowers panics, assertions and prints.
//!
//! A device formats no text. It records the scalars of the values in a message, and the host formats them later. A
//! panic is a check whose details are those scalars. A print appends them to the [`log`], which is an array like any
//! other, so neither needs an operation of its own in the IR.

use quadrille_syntax::{self as syntax, Outlet};
use smallvec::smallvec;

use super::control::completed;
use super::value::Val;
use super::{Flow, Lowerer};
use crate::source::Fact;
use crate::{
    ArrayLayout, Buffer, Channel, Exit, FaultKind, FaultSite, Format, LaunchParam, Message, Op, Print, Pure, Region,
    Rmw, Scalar, Stmt, Storage, Type, Value, limits, log,
};

impl Lowerer<'_> {
    /// Lowers a panic, an assertion or a print, and returns `()`.
    pub(super) fn message(&mut self, message: &syntax::Message, span: syntax::Span) -> Flow<Val> {
        let Fact::Format(format) = self.current_unit().slots[message.format.0 as usize] else {
            return Err(self.unsupported("a message that captures this"));
        };
        if message.outlet == Outlet::Panic {
            self.panic(message, format, span)?;
        } else {
            let (values, scalars) = self.shown(message, span, limits::PRINTED_SCALARS)?;
            let to_stderr = message.outlet == Outlet::Stderr;
            self.print(Print { message: Message { format, scalars }, to_stderr }, &values)?;
        }
        Ok(Val::unit())
    }

    /// Evaluates the values of a message, and returns them with the number of their scalars. More than `limit` scalars
    /// are refused.
    fn shown(&mut self, message: &syntax::Message, span: syntax::Span, limit: u64) -> Flow<(Val, usize)> {
        let mut values = Vec::new();
        let mut count = 0;
        for expr in &message.values {
            let value = self.value(expr).and_then(|value| self.data(value))?;
            self.at(span);
            count += value.ty(&self.b).ok_or_else(|| self.unsupported("formatting this"))?.scalar_count();
            if count > limit {
                let error = self.refuse(format!("this message shows {count} numbers, and the limit is {limit}"));
                return Err(error.help("show a part of the value at a time").into());
            }
            values.push(value);
        }
        self.at(span);
        Ok((Val::tuple(values), count as usize))
    }

    /// Evaluates the values of a panic, and returns the bits of each scalar as a `u64`.
    fn words(&mut self, message: &syntax::Message, span: syntax::Span) -> Flow<Vec<Value>> {
        let (values, _) = self.shown(message, span, limits::PANIC_SCALARS)?;
        let mut scalars = Vec::new();
        self.list_scalars(&values, &mut scalars)?;
        Ok(scalars.into_iter().map(|scalar| self.word(scalar)).collect())
    }

    /// Returns the bits of `scalar` as a `u64`.
    pub(super) fn word(&mut self, scalar: Value) -> Value {
        let ty = self.b.ty(scalar);
        let bits = if ty.is_float() { self.b.pure(Pure::Bitcast(ty.unsigned()), &[scalar]) } else { scalar };
        self.b.cast(bits, Scalar::U64)
    }

    /// Appends the scalars of `value` to `scalars`, in the order of declaration.
    pub(super) fn list_scalars(&mut self, value: &Val, scalars: &mut Vec<Value>) -> Flow<()> {
        match value {
            Val::Scalar(scalar) => scalars.push(*scalar),
            Val::Tuple(parts, ..) | Val::Array(parts, _) => {
                parts.iter().try_for_each(|part| self.list_scalars(part, scalars))?;
            }
            Val::Stored(memory) => {
                let Type::Array(item, len) = &memory.ty else { return Err(self.unsupported("formatting this")) };
                for k in (0..*len).take_while(|_| item.scalar_count() > 0) {
                    let k = self.b.constant(k);
                    let item = self.load(&memory.item(item, &[k]))?;
                    self.list_scalars(&item, scalars)?;
                }
            }
            _ => return Err(self.unsupported("formatting this")),
        }
        Ok(())
    }

    /// Lowers a panic or an assertion. An assertion is checked even in an `unchecked` kernel, as it is in `unsafe`
    /// Rust.
    fn panic(&mut self, message: &syntax::Message, format: Format, span: syntax::Span) -> Flow<()> {
        let never = self.b.constant(false);
        let ok = message.unless.as_ref().map_or(Ok(never), |condition| self.scalar_of(condition))?;
        if !self.b.may_fail(ok) {
            return Ok(());
        }
        let site = |this: &mut Self, scalars| {
            let kind = FaultKind::Message(Message { format, scalars });
            let site = FaultSite { kind, location: this.location() };
            this.b.add_site(site)
        };
        if self.b.as_const(ok).is_some() {
            let details = self.words(message, span)?;
            let site = site(self, details.len());
            self.b.check(never, site, &details);
            return self.reachable();
        }
        self.b.open(&[]);
        let details = completed(self.words(message, span))?;
        let mut failure = self.b.close(details.as_deref().unwrap_or_default());
        self.at(span);
        if let Some(details) = details {
            let site = site(self, details.len());
            // If the details need only pure operations, they are computed outside any branch. Later passes can then
            // move the check to the host or ahead of a loop.
            if failure.stmts.iter().all(|stmt| matches!(stmt.op, Op::Pure(_))) {
                let details = self.b.inline(&mut (), &failure, &[]);
                self.at(span);
                self.b.check(ok, site, &details);
                return Ok(());
            }
            failure.stmts.push(Stmt::new(Op::Check(site), &[&[never], &details[..]].concat(), &[], self.b.loc));
            failure.exit = Exit::Stop;
        }
        self.b.add_if(ok, Region::default(), failure, &[]);
        Ok(())
    }

    /// Returns the buffer of the log, which the first print creates.
    fn log(&mut self) -> Buffer {
        self.b.log.unwrap_or_else(|| {
            let layout = ArrayLayout { order: smallvec![0], planar: false };
            let ty = Scalar::U64;
            let channel = Channel { ty, offset: 0, axes: Vec::new() };
            let storage = Storage::Array { base: LaunchParam::LOG, layout, element: ty.bytes(), channel };
            let log = self.b.add_buffer("log of prints", ty, &[], storage);
            *self.b.log.insert(log)
        })
    }

    /// Emits code that reserves room in the log, and writes the print's number and `values` there. If the log is full,
    /// the code counts the print as dropped.
    fn print(&mut self, print: Print, values: &Val) -> Flow<()> {
        let scalars = print.message.scalars;
        let log = self.log();
        let b = &mut self.b;
        let first = b.input(Scalar::U64, LaunchParam::FIRST_PRINT);
        let earlier = b.prints.len() as u64;
        b.prints.push(print);
        let cursor = b.constant(log::CURSOR as u64);
        let dropped = b.constant(log::DROPPED as u64);
        let one = b.constant(1u64);
        let len = b.constant(1 + scalars as u64);
        let start = b.value(Op::Atomic(log, Rmw::Add), &[len, cursor], Scalar::U64);
        let end = b.with(Pure::Add, start, (log::ENTRIES + 1 + scalars) as u64);
        let capacity = b.input(Scalar::U64, LaunchParam::LOG_WORDS);
        let fits = b.le(end, capacity);
        let append = |this: &mut Self, fits: bool| {
            if fits {
                let number = this.b.with(Pure::Add, first, earlier);
                let at = this.b.with(Pure::Add, start, log::ENTRIES as u64);
                this.write_words(log, at, &Val::tuple([number.into(), values.clone()]))?;
            } else {
                this.b.value(Op::Atomic(log, Rmw::Add), &[one, dropped], Scalar::U64);
            }
            Ok(Val::unit())
        };
        self.branch(fits, append).map(drop)
    }

    /// Stores the bits of each scalar of `value` from `log[at]` on, and returns the index after them. An array that is
    /// in memory is stored by a loop.
    fn write_words(&mut self, log: Buffer, at: Value, value: &Val) -> Flow<Value> {
        match value {
            Val::Scalar(scalar) => {
                let word = self.word(*scalar);
                self.b.store(log, &[at], word);
                Ok(self.b.with(Pure::Add, at, 1))
            }
            Val::Tuple(parts, _) | Val::Array(parts, _) => {
                parts.iter().try_fold(at, |at, part| self.write_words(log, at, part))
            }
            Val::Stored(memory) if let Type::Array(item, len) = &memory.ty => {
                let count = self.b.constant(if item.scalar_count() > 0 { *len } else { 0 });
                self.counted_loop(count, |this, k| {
                    let offset = this.b.with(Pure::Mul, k, item.scalar_count());
                    let first = this.b.add(at, offset);
                    this.load(&memory.item(item, &[k])).and_then(|item| this.write_words(log, first, &item)).map(drop)
                })?;
                Ok(self.b.with(Pure::Add, at, memory.ty.scalar_count()))
            }
            _ => Err(self.unsupported("formatting this")),
        }
    }
}
