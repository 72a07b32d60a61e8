//! A host's way to render the same chart with the same values once more.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::{Arc, OnceLock};

use crate::manifest::Manifest;

type Render = dyn Fn() -> Result<Vec<Manifest>, String> + Send + Sync + RefUnwindSafe;

/// It renders at most once, and only when it is asked.
#[derive(Clone)]
pub(crate) struct Renderer {
    render: Arc<Render>,
    rendered: Arc<OnceLock<Result<Vec<Manifest>, String>>>,
}

impl Renderer {
    /// The error of `render` is shown, and so must quote no value.
    pub(crate) fn new(
        render: impl Fn() -> Result<Vec<Manifest>, String> + Send + Sync + RefUnwindSafe + 'static,
    ) -> Self {
        Self { render: Arc::new(render), rendered: Arc::default() }
    }

    pub(crate) fn render_again(&self) -> Result<&[Manifest], &str> {
        self.rendered.get_or_init(|| (self.render)()).as_deref().map_err(String::as_str)
    }
}

impl fmt::Debug for Renderer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Renderer")
    }
}
