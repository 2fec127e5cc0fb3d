//! Lets a kernel take a list of arrays or of structs of arrays: a `[A; N]`, a `Vec<A>` or a slice.
//!
//! The list's length goes in the key, so the kernel is specialised on it, and sees all three as a `[A; N]`.

use std::ops::{Index, IndexMut};

use crate::base::Result;
use crate::launch::arg_types::{Arrays, Mutable, Shared, add_option};
use crate::launch::arguments::Item;
use crate::launch::{Arguments, Fields, KernelArg, KernelArgs, Mirror};
use crate::types::At;

fn lend<'a, A: KernelArgs>(items: &'a [A], arguments: &mut Arguments<'a>) {
    arguments.add_item(Item::List(items.len()));
    items.iter().for_each(|item| item.lend(arguments));
}

fn lend_mut<'a, A: KernelArgs>(items: &'a mut [A], arguments: &mut Arguments<'a>) {
    arguments.add_item(Item::List(items.len()));
    items.iter_mut().for_each(|item| item.lend_mut(arguments));
}

/// Implements [`KernelArgs`] for lists whose items can change. The function makes the list of a `Vec`, if that is
/// possible. The item after `=>` goes before the list, if there is one.
macro_rules! lists {
    ($([$($generics:tt)*] $list:ty, $collect:expr $(=> $before:expr)?;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<A: KernelArgs, $($generics)*> KernelArgs for $list {
            fn lend<'a>(&'a self, arguments: &mut Arguments<'a>) {
                $(arguments.add_item($before);)?
                lend(self, arguments);
            }

            fn lend_mut<'a>(&'a mut self, arguments: &mut Arguments<'a>) {
                $(arguments.add_item($before);)?
                lend_mut(self, arguments);
            }

            fn list_fields<'a>(&'a self, fields: &mut Fields<'a>) {
                fields.in_items(self.iter(), A::list_fields);
            }

            fn list_fields_mut<'a>(&'a mut self, fields: &mut Fields<'a>) {
                fields.in_items(self.iter_mut(), A::list_fields_mut);
            }

            fn mirror(&self, mirror: &mut Mirror) -> Result<Self> {
                let items: Vec<A> = self.iter().map(|item| item.mirror(mirror)).collect::<Result<_>>()?;
                Option::ok_or_else($collect(items), || mirror.lacks("a slice"))
            }
        }
    )*};
}

lists! {
    [const N: usize] [A; N], |items| Self::try_from(items).ok();
    [] Vec<A>, Some;
    [] &mut [A], |_| None => Item::Ref;
}

#[diagnostic::do_not_recommend]
impl<A: KernelArgs> KernelArgs for &[A] {
    fn lend<'a>(&'a self, arguments: &mut Arguments<'a>) {
        arguments.add::<Slice<Shared<Arrays>>>(*self);
    }

    fn list_fields<'a>(&'a self, fields: &mut Fields<'a>) {
        fields.in_items(*self, A::list_fields);
    }
}

/// The kind of a reference to a slice.
pub struct Slice<Kind>(Kind);

#[diagnostic::do_not_recommend]
impl<'a, 'b: 'a, A: KernelArgs> KernelArg<'a, Slice<Shared<Arrays>>> for &'b [A] {
    fn add_to(self, arguments: &mut Arguments<'a>) {
        arguments.add_item(Item::Ref);
        lend(self, arguments);
    }
}

#[diagnostic::do_not_recommend]
impl<'a, 'b: 'a, A: KernelArgs> KernelArg<'a, Slice<Mutable>> for &'b mut [A] {
    fn add_to(self, arguments: &mut Arguments<'a>) {
        arguments.add_item(Item::Ref);
        lend_mut(self, arguments);
    }
}

#[diagnostic::do_not_recommend]
impl<'a, Kind, S: KernelArg<'a, Slice<Kind>>> KernelArg<'a, Option<Slice<Kind>>> for Option<S> {
    fn add_to(self, arguments: &mut Arguments<'a>) {
        add_option(arguments, self, S::add_to);
    }
}

/// rustc does not go on from a `Vec` to its slice, for an index that the macros have wrapped.
impl<T, I> Index<At<I>> for Vec<T>
where
    [T]: Index<At<I>>,
{
    type Output = <[T] as Index<At<I>>>::Output;

    #[inline]
    #[track_caller]
    fn index(&self, at: At<I>) -> &Self::Output {
        self.as_slice().index(at)
    }
}

impl<T, I> IndexMut<At<I>> for Vec<T>
where
    [T]: IndexMut<At<I>>,
{
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, at: At<I>) -> &mut Self::Output {
        self.as_mut_slice().index_mut(at)
    }
}
