//! The order in which `strategicpatch` walks a list. It sorts by merge key with Go's `sort.Sort`, which is not stable,
//! so which of two items with one key comes first depends on every step of that pattern-defeating quicksort.

use std::ops::Range;

const MAX_INSERTION: usize = 12;
/// From this length on, the pivot is a median of medians, and a few strays are moved into place.
const LONG: usize = 50;

/// The positions of the keys, in their sorted order.
pub(super) fn order(keys: &[String]) -> Vec<usize> {
    let mut sorter = Sorter { keys, order: Vec::from_iter(0..keys.len()) };
    sorter.sort(0..keys.len(), usize::BITS - keys.len().leading_zeros());
    sorter.order
}

struct Sorter<'a> {
    keys: &'a [String],
    order: Vec<usize>,
}

impl Sorter<'_> {
    /// `SortableSliceOfMaps.Less`, which also holds for equal keys.
    fn less(&self, i: usize, j: usize) -> bool {
        self.keys[self.order[i]] <= self.keys[self.order[j]]
    }

    /// Moves an item towards `floor` until it is in place.
    fn sink(&mut self, mut at: usize, floor: usize) {
        while at > floor && self.less(at, at - 1) {
            self.order.swap(at, at - 1);
            at -= 1;
        }
    }

    fn sort(&mut self, mut part: Range<usize>, mut tries: u32) {
        let (mut balanced, mut undisturbed) = (true, true);
        // Go turns to a heap when the tries run out, which takes a list that is made for it.
        while part.len() > MAX_INSERTION && tries > 0 {
            if !balanced {
                self.scatter(&part);
                tries -= 1;
            }
            let (pivot, rising) = self.pivot(&part);
            if balanced && undisturbed && rising && self.is_nearly_sorted(&part) {
                return;
            }
            let is_least = part.start > 0 && !self.less(part.start - 1, pivot);
            self.order.swap(part.start, pivot);
            if is_least {
                part.start = self.split(&part, |sorter, at| !sorter.less(part.start, at)).0;
                continue;
            }
            let (above, swapped) = self.split(&part, |sorter, at| sorter.less(at, part.start));
            self.order.swap(part.start, above - 1);
            let (left, right) = (part.start..above - 1, above..part.end);
            let (short, long) = if left.len() < right.len() { (left, right) } else { (right, left) };
            (balanced, undisturbed) = (short.len() >= part.len() / 8, !swapped);
            self.sort(short, tries);
            part = long;
        }
        part.clone().for_each(|at| self.sink(at, part.start));
    }

    /// Puts the low items after the first one. Gives where the others start, and whether any moved.
    fn split(&mut self, part: &Range<usize>, is_low: impl Fn(&Self, usize) -> bool) -> (usize, bool) {
        let (mut low, mut high, mut swapped) = (part.start + 1, part.end, false);
        while low < high {
            if is_low(self, low) {
                low += 1;
            } else if !is_low(self, high - 1) {
                high -= 1;
            } else {
                self.order.swap(low, high - 1);
                (low, high, swapped) = (low + 1, high - 1, true);
            }
        }
        (low, swapped)
    }

    /// The pivot, and whether its samples are in order. A part whose samples all fall is reversed.
    fn pivot(&mut self, part: &Range<usize>) -> (usize, bool) {
        let mut swaps = 0;
        let mut median = |mut three: [usize; 3]| {
            for at in [0, 1, 0] {
                if self.less(three[at + 1], three[at]) {
                    three.swap(at, at + 1);
                    swaps += 1;
                }
            }
            three[1]
        };
        let quartiles = [1, 2, 3].map(|n| part.start + part.len() / 4 * n);
        let samples = quartiles.map(|at| if part.len() < LONG { at } else { median([at - 1, at, at + 1]) });
        let pivot = median(samples);
        if swaps < 12 {
            return (pivot, swaps == 0);
        }
        self.order[part.clone()].reverse();
        (part.end - 1 - (pivot - part.start), true)
    }

    /// Whether the part is sorted, once up to five strays of a long one are in place.
    fn is_nearly_sorted(&mut self, part: &Range<usize>) -> bool {
        let mut from = part.start + 1;
        for _ in 0..5 {
            let Some(stray) = (from..part.end).find(|at| self.less(*at, at - 1)) else { return true };
            if part.len() < LONG {
                return false;
            }
            self.order.swap(stray, stray - 1);
            if stray - part.start >= 2 {
                self.sink(stray - 1, 0);
            }
            let mut at = stray + 1;
            while at < part.end && self.less(at, at - 1) {
                self.order.swap(at, at - 1);
                at += 1;
            }
            from = stray;
        }
        false
    }

    /// Swaps the three middle items with others that a xorshift picks.
    fn scatter(&mut self, part: &Range<usize>) {
        let length = part.len() as u64;
        let (mut random, middle) = (length, part.start + part.len() / 4 * 2);
        for at in middle - 1..=middle + 1 {
            random ^= random << 13;
            random ^= random >> 7;
            random ^= random << 17;
            self.order.swap(at, part.start + (random % (length + 1).next_power_of_two() % length) as usize);
        }
    }
}
