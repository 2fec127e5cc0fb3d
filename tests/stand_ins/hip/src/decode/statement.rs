//! The text of one instruction. Decoding takes its parts away, and none may be left over.

use std::collections::VecDeque;

use super::operand::{Destination, Operand, Source, number};
use super::types::Type;
use super::{Registers, Result};
use crate::config::Arch;

pub struct Statement<'a> {
    pub arch: Arch,
    pub registers: Registers,
    /// Without the suffix that names the encoding.
    pub name: &'a str,
    pub operands: VecDeque<Operand>,
    modifiers: Vec<(&'a str, &'a str)>,
}

impl<'a> Statement<'a> {
    pub fn parse(text: &'a str, arch: Arch, registers: Registers) -> Result<Self> {
        let mut words = text.split_whitespace();
        let name = words.next().unwrap_or_default();
        let name = ["_e32", "_e64", "_sdwa", "_e64_dpp", "_dpp"]
            .iter()
            .find_map(|suffix| name.strip_suffix(suffix))
            .unwrap_or(name);
        let mut operands = VecDeque::new();
        for word in words.by_ref() {
            operands.push_back(Operand::parse(word.trim_end_matches(','), registers)?);
            if !word.ends_with(',') {
                break;
            }
        }
        let modifiers = words.map(|word| word.split_once(':').unwrap_or((word, ""))).collect();
        Ok(Self { arch, registers, name, operands, modifiers })
    }

    pub fn operand(&mut self) -> Result<Operand> {
        self.operands.pop_front().ok_or_else(|| "an operand is missing".into())
    }

    pub fn source(&mut self, ty: Type) -> Result<Source> {
        self.operand()?.source(ty)
    }

    pub fn destination(&mut self, ty: Type) -> Result<Destination> {
        self.operand()?.destination(ty)
    }

    /// The type with a bit for each lane.
    pub fn mask_type(&self) -> Type {
        Type::unsigned(self.arch.lanes() as u32)
    }

    pub fn modifier(&mut self, name: &str) -> Option<&'a str> {
        let index = self.modifiers.iter().position(|it| it.0 == name)?;
        Some(self.modifiers.remove(index).1)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.modifier(name).is_some()
    }

    pub fn offset(&mut self, name: &str) -> Result<i64> {
        self.modifier(name).map_or(Ok(0), |text| number(text).ok_or_else(|| format!("`{text}` is not a number")))
    }

    /// A modifier such as `op_sel:[0,1]`.
    pub fn list(&mut self, name: &str) -> Option<Vec<bool>> {
        Some(self.modifier(name)?.trim_matches(['[', ']']).split(',').map(|bit| bit == "1").collect())
    }

    /// Such a list, with a bit for each of three sources.
    pub fn bits(&mut self, name: &str, default: bool) -> [bool; 3] {
        let list = self.list(name).unwrap_or_default();
        [0, 1, 2].map(|index| list.get(index).copied().unwrap_or(default))
    }

    pub fn finish(self) -> Result<()> {
        match self.modifiers.first() {
            Some((name, _)) => Err(format!("the modifier `{name}` is not supported")),
            None if self.operands.is_empty() => Ok(()),
            None => Err("an operand is left over".into()),
        }
    }
}
