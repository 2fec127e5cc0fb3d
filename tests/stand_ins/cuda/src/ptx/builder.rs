//! Builds a kernel: gives slots to names, and numbers to labels.

use std::collections::HashMap;

use super::Parsed;
use super::types::Type;
use crate::memory::{GARBAGE, Space};
use crate::program::{Instruction, Kernel, SPECIAL_REGISTERS, Slot};

#[derive(Clone, Copy)]
pub enum Symbol {
    Register { slot: Slot, bits: u32 },
    Special(Slot),
    Function,
    Variable { space: Space, address: u64, bytes: usize },
}

pub type Scope = HashMap<String, Symbol>;

pub fn declare(scope: &mut Scope, name: &str, symbol: Symbol) -> Parsed<()> {
    scope.insert(name.into(), symbol).map_or(Ok(()), |_| Err(format!("`{name}` is declared twice")))
}

const UNPLACED: usize = usize::MAX;

pub struct Builder<'a> {
    pub kernel: Kernel,
    /// The module's `.target`.
    pub sm: u32,
    pub line: usize,
    /// The module's scope comes first, and the innermost last.
    pub scopes: Vec<Scope>,
    /// The lists of `.branchtargets`.
    pub tables: HashMap<&'a str, Box<[usize]>>,
    /// The bytes of the next load that matter, if a pragma gave them.
    pub used_bytes: Option<u64>,
    /// The carry flag.
    pub carry: Slot,
    constants: HashMap<u64, Slot>,
    labels: HashMap<&'a str, usize>,
}

impl<'a> Builder<'a> {
    pub fn new(name: &str, sm: u32, module: &Scope) -> Self {
        let specials = SPECIAL_REGISTERS.iter().enumerate().map(|(slot, &name)| (name.into(), Symbol::Special(slot)));
        let carry = SPECIAL_REGISTERS.len();
        Self {
            kernel: Kernel { name: name.into(), slots: vec![GARBAGE & 1; carry + 1], ..Kernel::default() },
            sm,
            line: 0,
            scopes: vec![module.clone(), specials.collect()],
            tables: HashMap::new(),
            used_bytes: None,
            carry,
            constants: HashMap::new(),
            labels: HashMap::new(),
        }
    }

    pub fn declare(&mut self, name: &str, symbol: Symbol) -> Parsed<()> {
        declare(self.scopes.last_mut().ok_or("a declaration is outside any scope")?, name, symbol)
    }

    pub fn lookup(&self, name: &str) -> Parsed<Symbol> {
        let symbol = self.scopes.iter().rev().find_map(|scope| scope.get(name));
        symbol.copied().ok_or_else(|| format!("`{name}` is not declared"))
    }

    pub fn register(&mut self, ty: Type) -> Slot {
        self.kernel.slots.push(GARBAGE & ty.mask());
        self.kernel.slots.len() - 1
    }

    pub fn constant(&mut self, value: u64) -> Slot {
        *self.constants.entry(value).or_insert_with(|| {
            self.kernel.slots.push(value);
            self.kernel.slots.len() - 1
        })
    }

    pub fn emit(&mut self, instruction: Instruction) {
        self.kernel.code.push(instruction);
        self.kernel.lines.push(self.line);
    }

    pub fn compute<const N: usize>(
        &mut self,
        (result, mask): (Slot, u64),
        sources: [Slot; N],
        function: impl Fn([u64; N]) -> u64 + Send + 'static,
    ) {
        self.emit(Instruction::Compute(Box::new(move |slots| {
            let mut values = [0; N];
            for index in 0..N {
                values[index] = slots[sources[index]];
            }
            slots[result] = function(values) & mask;
        })));
    }

    pub fn new_label(&mut self) -> usize {
        self.kernel.labels.push(UNPLACED);
        self.kernel.labels.len() - 1
    }

    pub fn label(&mut self, name: &'a str) -> usize {
        let label = self.labels.get(name).copied().unwrap_or_else(|| self.new_label());
        self.labels.insert(name, label);
        label
    }

    pub fn place(&mut self, label: usize) -> Parsed<()> {
        let before = std::mem::replace(&mut self.kernel.labels[label], self.kernel.code.len());
        if before == UNPLACED { Ok(()) } else { Err("the label is defined twice".into()) }
    }

    pub fn finish(mut self) -> Parsed<Kernel> {
        if let Some((name, _)) = self.labels.iter().find(|&(_, &label)| self.kernel.labels[label] == UNPLACED) {
            return Err(format!("the label `{name}` is not defined"));
        }
        self.emit(Instruction::Exit);
        Ok(self.kernel)
    }
}
