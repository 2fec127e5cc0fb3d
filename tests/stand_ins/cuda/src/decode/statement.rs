//! The modifiers and operands of the statement that is being decoded.

use crate::program::Slot;
use crate::ptx::Parsed;
use crate::ptx::builder::{Builder, Symbol};
use crate::ptx::operand::Operand;
use crate::ptx::types::Type;

pub struct Statement<'a, 'b> {
    pub builder: &'b mut Builder<'a>,
    pub name: &'a str,
    /// Those that have not been taken yet.
    modifiers: Vec<&'a str>,
    pub operands: Vec<Operand<'a>>,
    /// Whether a register may be wider than its type, as in loads, stores and conversions.
    pub allows_wider: bool,
}

impl<'a, 'b> Statement<'a, 'b> {
    pub fn new(builder: &'b mut Builder<'a>, opcode: &'a str, operands: Vec<Operand<'a>>) -> Self {
        let mut words = opcode.split('.');
        Self {
            builder,
            name: words.next().unwrap_or_default(),
            modifiers: words.collect(),
            operands,
            allows_wider: false,
        }
    }

    pub fn finish(&self) -> Parsed<()> {
        self.modifiers.first().map_or(Ok(()), |left| Err(format!("`.{left}` is not known on this `{}`", self.name)))
    }

    pub fn needs_sm(&self, sm: u32) -> Parsed<()> {
        if self.builder.sm >= sm { Ok(()) } else { Err(format!("this needs sm_{sm} or later")) }
    }

    pub fn is_float(&self) -> bool {
        self.modifiers.last().is_some_and(|ty| ty.starts_with('f'))
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.modifiers.iter().position(|&it| it == name).map(|index| self.modifiers.remove(index)).is_some()
    }

    pub fn require(&mut self, name: &str) -> Parsed<()> {
        if self.flag(name) { Ok(()) } else { Err(format!("`.{name}` is missing")) }
    }

    /// Takes at most one of the modifiers in a list with spaces between them.
    pub fn option(&mut self, names: &'static str) -> Option<&'static str> {
        names.split(' ').find(|name| self.flag(name))
    }

    pub fn choice(&mut self, names: &'static str) -> Parsed<&'static str> {
        self.option(names).ok_or_else(|| format!("this needs one of these modifiers: {names}"))
    }

    pub fn lookup<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table.iter().find(|(name, _)| self.flag(name)).map(|&(_, value)| value)
    }

    /// Takes the last modifier, which must be one of these types.
    pub fn ty(&mut self, names: &str) -> Parsed<Type> {
        let name = self.modifiers.pop().filter(|&last| names.split(' ').any(|name| name == last));
        name.and_then(Type::named).ok_or_else(|| format!("the type must be one of: {names}"))
    }

    pub fn take_operands<const N: usize>(&mut self) -> Parsed<[Operand<'a>; N]> {
        let operands = std::mem::take(&mut self.operands);
        operands.try_into().map_err(|found: Vec<_>| format!("expected {N} operands, found {}", found.len()))
    }

    fn check_width(&self, name: &str, bits: u32, ty: Type) -> Parsed<()> {
        let fits = bits == ty.bits || (self.allows_wider && bits > ty.bits);
        if fits { Ok(()) } else { Err(format!("`{name}` has {bits} bits where {} are needed", ty.bits)) }
    }

    pub fn source(&mut self, operand: &Operand, ty: Type) -> Parsed<Slot> {
        match *operand {
            Operand::Name(name) => match self.builder.lookup(name)? {
                Symbol::Register { slot, bits } => self.check_width(name, bits, ty).map(|()| slot),
                Symbol::Special(slot) if matches!(self.name, "mov" | "cvt") => {
                    self.check_width(name, 32, ty).map(|()| slot)
                }
                Symbol::Variable { address, .. } if matches!(self.name, "mov" | "cvta") && address <= ty.mask() => {
                    Ok(self.builder.constant(address))
                }
                _ => Err(format!("`{name}` cannot be an operand here")),
            },
            Operand::Not(name) if ty == Type::PRED => {
                let predicate = self.source(&Operand::Name(name), ty)?;
                let negated = self.builder.register(ty);
                self.builder.compute((negated, 1), [predicate], |[value]| !value);
                Ok(negated)
            }
            _ => Ok(self.builder.constant(operand.literal(ty)?)),
        }
    }

    /// A slot, and the mask of its register.
    pub fn destination(&mut self, operand: &Operand, ty: Type) -> Parsed<(Slot, u64)> {
        if *operand == Operand::SINK {
            return Ok((self.builder.register(ty), ty.mask()));
        }
        if let Operand::Name(name) = *operand
            && let Symbol::Register { slot, bits } = self.builder.lookup(name)?
        {
            return self.check_width(name, bits, ty).map(|()| (slot, ty.with_bits(bits).mask()));
        }
        Err("the destination is not a register".into())
    }

    /// The slots of `d|p`, where the predicate is optional.
    pub fn destination_pair(&mut self, operand: &Operand, ty: Type) -> Parsed<(Slot, Slot)> {
        let (first, second) = match *operand {
            Operand::Pair(first, second) => (Operand::Name(first), Operand::Name(second)),
            _ => (operand.clone(), Operand::SINK),
        };
        Ok((self.destination(&first, ty)?.0, self.destination(&second, Type::PRED)?.0))
    }

    /// The operands of the usual form: a destination, and then sources.
    pub fn slots<const N: usize>(&mut self, result: Type, types: [Type; N]) -> Parsed<((Slot, u64), [Slot; N])> {
        let operands = std::mem::take(&mut self.operands);
        let mut sources = [0; N];
        if operands.len() != N + 1 {
            return Err(format!("expected {} operands, found {}", N + 1, operands.len()));
        }
        for (index, ty) in types.into_iter().enumerate() {
            sources[index] = self.source(&operands[index + 1], ty)?;
        }
        Ok((self.destination(&operands[0], result)?, sources))
    }

    /// Emits a statement of the usual form. The result is cut to the width of its register.
    pub fn compute<const N: usize>(
        &mut self,
        result: Type,
        types: [Type; N],
        function: impl Fn([u64; N]) -> u64 + Send + 'static,
    ) -> Parsed<()> {
        let (result, sources) = self.slots(result, types)?;
        self.builder.compute(result, sources, function);
        Ok(())
    }

    /// Emits a statement whose registers each pack two values of the type `lane`.
    pub fn compute_pairs<const N: usize>(
        &mut self,
        lane: Type,
        function: impl Fn([u64; N]) -> u64 + Send + 'static,
    ) -> Parsed<()> {
        let packed = Type::B64.with_bits(2 * lane.bits);
        self.compute(packed, [packed; N], move |values| {
            let half =
                |shift: u32| (function(values.map(|value| (value >> shift) & lane.mask())) & lane.mask()) << shift;
            half(0) | half(lane.bits)
        })
    }
}
