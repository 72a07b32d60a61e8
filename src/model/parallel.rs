//! Spreads work on many items over the processors, where there are threads.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, ScopedJoinHandle};

/// Fewer items than this are not worth a thread.
const MIN_SHARE: usize = 32;
/// More threads than this gain little, and each has memory of its own.
const MAX_THREADS: usize = 8;
/// Documents and CEL rules are walked recursively.
const STACK_BYTES: usize = 8 << 20;

/// The result for each item, in the items' order.
pub(crate) fn map<T: Sync, R: Send>(items: &[T], each: impl Fn(&T) -> R + Sync) -> Vec<R> {
    match items.len() / MIN_SHARE {
        0 | 1 => items.iter().map(each).collect(),
        shares => map_on(processors().min(shares), items, each),
    }
}

/// Does some work while a request or another program is under way.
pub(crate) fn beside<W: Send, R>(work: impl FnOnce() -> W + Send, request: impl FnOnce() -> R) -> (W, R) {
    thread::scope(|scope| {
        let working = scope.spawn(work);
        let reply = request();
        (working.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), reply)
    })
}

pub(crate) fn processors() -> usize {
    thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS)
}

/// [`map`] on so many threads, for items that each take long or wait.
pub(crate) fn map_on<'a, T: Sync, R: Send>(threads: usize, items: &'a [T], each: impl Fn(&'a T) -> R + Sync) -> Vec<R> {
    let threads = threads.min(items.len()).max(1);
    let next = AtomicUsize::new(0);
    let work = || {
        let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        Vec::from_iter(places.map_while(|at| Some((at, each(items.get(at)?)))))
    };
    let mut all = match threads {
        1 => work(),
        _ => thread::scope(|scope| {
            let start = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok();
            let others = Vec::from_iter((1..threads).filter_map(start));
            let finish = |other: ScopedJoinHandle<'_, _>| other.join().unwrap_or_else(|panic| resume_unwind(panic));
            work().into_iter().chain(others.into_iter().flat_map(finish)).collect()
        }),
    };
    all.sort_by_key(|(at, _)| *at);
    all.into_iter().map(|(_, result)| result).collect()
}

/// Runs `each` on so many threads, for every item that `feed` hands over, as soon as it does. An item comes with its
/// place in the result, which is below `count`.
#[cfg(feature = "cli")]
pub(crate) fn map_fed<T: Send, R: Send, E>(
    threads: usize,
    count: usize,
    each: impl Fn(usize, T) -> R + Sync,
    feed: impl FnOnce(&(dyn Fn(usize, T) + Sync)) -> Result<(), E>,
) -> Result<Vec<R>, E> {
    let (sender, receiver) = std::sync::mpsc::channel();
    let receiver = std::sync::Mutex::new(receiver);
    let take = |(): &()| {
        let (at, item) = receiver.lock().ok()?.recv().ok()?;
        Some((at, each(at, item)))
    };
    thread::scope(|scope| {
        let workers = thread::Builder::new().stack_size(STACK_BYTES);
        let workers = workers.spawn_scoped(scope, || map_on(threads, &vec![(); count], take));
        let fed = feed(&move |at, item| drop(sender.send((at, item))));
        let done = workers.expect("a thread can be started").join().unwrap_or_else(|panic| resume_unwind(panic));
        let mut done = Vec::from_iter(done.into_iter().flatten());
        done.sort_by_key(|(at, _)| *at);
        fed.map(|()| done.into_iter().map(|(_, result)| result).collect())
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn results_keep_the_order_of_the_items() {
        for count in [0, 1, 63, 64, 5000] {
            let items = Vec::from_iter(0..count);
            assert_eq!(super::map(&items, |item| item * 2), Vec::from_iter((0..count).map(|item| item * 2)));
        }
    }

    #[cfg(feature = "cli")]
    #[test]
    fn a_fed_item_is_taken_before_the_feeding_ends() {
        let (tell, told) = std::sync::mpsc::channel();
        let each = |at, item| tell.send(at).map(|()| item * 2).unwrap();
        let all = super::map_fed(2, 3, each, |hand_over| {
            for at in [2, 0, 1] {
                hand_over(at, at + 1);
                assert_eq!(told.recv(), Ok(at));
            }
            Ok::<_, ()>(())
        });
        assert_eq!(all, Ok(vec![2, 4, 6]));
        assert_eq!(super::map_fed(2, 3, each, |_| Err("stopped")), Err("stopped"));
    }
}
