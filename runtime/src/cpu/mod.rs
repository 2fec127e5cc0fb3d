//! The CPU.

mod claims;
mod copies;
pub(crate) mod memory;
mod pool;
mod run;
mod workspace;

use std::sync::Arc;

use self::copies::Copies;
use self::pool::Pool;
pub(crate) use self::workspace::Workspaces;
use crate::Result;
use crate::backend::{Executable, Opened};
use crate::books::Books;
use crate::build::{Built, Request};
use crate::host::{Engine, Host};
use crate::limits::Platform;
use crate::spec::Spec;

/// The threads that help a device's launches, and the memory that they work and accumulate in.
struct Helpers {
    pool: Pool,
    copies: Copies,
    workspaces: Workspaces,
    books: Arc<Books>,
}

pub(crate) fn open(spec: &Spec) -> Result<Opened> {
    let threads = spec.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
    Host::open(Platform::cpu(spec)?, spec, |books| {
        Arc::new(Helpers {
            pool: Pool::new(threads - 1),
            copies: Copies::new(books.clone()),
            workspaces: Workspaces::new(books.clone()),
            books,
        })
    })
}

impl Engine for Arc<Helpers> {
    fn load(&self, request: &Request, _: &Platform, built: Built) -> Result<Arc<dyn Executable>> {
        Ok(Arc::new(run::CpuKernel::new(built, self.clone()).map_err(|error| request.failed(error))?))
    }

    fn release_memory(&self) {
        self.copies.clear();
        self.workspaces.clear();
    }
}
