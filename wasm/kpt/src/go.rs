//! The part of Go's `GOOS=js` ABI that the function needs. An import takes the address of a frame of 8-byte slots,
//! reads its arguments from slot 1 on, and writes its results to the slots after them.

#![expect(unsafe_code, reason = "the runtime is reached only through raw imports")]

use std::sync::atomic::{AtomicU64, Ordering};

/// The most slots that an import uses: `valueCall` has six of arguments and two of results.
const SLOTS: usize = 9;

/// The one frame. It is static because the runtime asks for its address again after it has run JavaScript.
static FRAME: [AtomicU64; SLOTS] = [const { AtomicU64::new(0) }; SLOTS];

type Import = unsafe extern "C" fn(frame: *const AtomicU64);

#[link(wasm_import_module = "go")]
unsafe extern "C" {
    #[link_name = "runtime.resetMemoryDataView"]
    fn reset_memory_view(frame: *const AtomicU64);
    #[link_name = "syscall/js.stringVal"]
    fn string_val(frame: *const AtomicU64);
    #[link_name = "syscall/js.valueGet"]
    fn value_get(frame: *const AtomicU64);
    #[link_name = "syscall/js.valueSet"]
    fn value_set(frame: *const AtomicU64);
    #[link_name = "syscall/js.valueIndex"]
    fn value_index(frame: *const AtomicU64);
    #[link_name = "syscall/js.valueCall"]
    fn value_call(frame: *const AtomicU64);
    #[link_name = "syscall/js.valuePrepareString"]
    fn prepare_string(frame: *const AtomicU64);
    #[link_name = "syscall/js.valueLoadString"]
    fn load_string(frame: *const AtomicU64);
}

/// The address of the frame. No other symbol has this name.
#[unsafe(no_mangle)]
extern "C" fn getsp() -> *const AtomicU64 {
    FRAME.as_ptr()
}

/// Calls an import, and gives the two slots after its arguments.
///
/// # Safety
/// The arguments must be those that the import takes, with each address valid for the length beside it.
unsafe fn invoke(import: Import, arguments: &[u64]) -> [u64; 2] {
    FRAME[1..].iter().zip(arguments).for_each(|(slot, argument)| slot.store(*argument, Ordering::Relaxed));
    // SAFETY: the first import touches no memory; it renews the runtime's view, which any allocation may have
    // detached. The second touches the frame, whose slots are atomic, and what the caller vouches for.
    unsafe {
        reset_memory_view(FRAME.as_ptr());
        import(FRAME.as_ptr());
    }
    [1, 2].map(|offset| FRAME[arguments.len() + offset].load(Ordering::Relaxed))
}

fn address<T>(pointer: *const T) -> u64 {
    pointer.expose_provenance() as u64
}

/// A JavaScript value: a number's bits, or an id boxed in a NaN.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Value(u64);

impl Value {
    pub(crate) const GLOBAL: Self = Self(0x7FF8_0001_0000_0005);
    /// The object that runs the module.
    pub(crate) const RUNTIME: Self = Self(0x7FF8_0001_0000_0006);

    pub(crate) const fn number(number: f64) -> Self {
        Self(number.to_bits())
    }

    pub(crate) fn string(text: &str) -> Self {
        // SAFETY: a string that is only read.
        Self(unsafe { invoke(string_val, &[address(text.as_ptr()), text.len() as u64]) }[0])
    }

    pub(crate) fn get(self, name: &str) -> Self {
        // SAFETY: a value, and a string that is only read.
        Self(unsafe { invoke(value_get, &[self.0, address(name.as_ptr()), name.len() as u64]) }[0])
    }

    pub(crate) fn set(self, name: &str, value: Self) {
        // SAFETY: two values, and a string that is only read.
        unsafe { invoke(value_set, &[self.0, address(name.as_ptr()), name.len() as u64, value.0]) };
    }

    pub(crate) fn index(self, index: u64) -> Self {
        // SAFETY: a value and an integer.
        Self(unsafe { invoke(value_index, &[self.0, index]) }[0])
    }

    pub(crate) fn call(self, method: &str, argument: Self) -> Self {
        let arguments = [self.0, address(method.as_ptr()), method.len() as u64, address(&argument), 1, 1];
        // SAFETY: a value, then a string and a slice of one value that are only read.
        Self(unsafe { invoke(value_call, &arguments) }[0])
    }

    pub(crate) fn text(self) -> String {
        // SAFETY: a value.
        let [encoded, length] = unsafe { invoke(prepare_string, &[self.0]) };
        let mut bytes = vec![0; length as usize];
        // SAFETY: the encoded string, and a buffer of its length to which nothing else refers.
        unsafe { invoke(load_string, &[encoded, address(bytes.as_mut_ptr()), length, length]) };
        String::from_utf8(bytes).expect("the runtime encodes strings as UTF-8")
    }
}
