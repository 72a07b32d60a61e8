//! Shows how far a copy is: as a bar on a terminal, and else as a line now and then.

use std::time::{Duration, Instant};

use indicatif::{BinaryBytes, HumanDuration, ProgressBar, ProgressStyle};

use crate::cluster::api::Api;

const FIRST_LINE: Duration = Duration::from_secs(1);
const LINE_EVERY: Duration = Duration::from_secs(10);

/// What a copy's pod last said.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum CopyReport {
    Copying {
        done: u64,
        total: u64,
    },
    Verifying {
        total: u64,
    },
    /// `last_round` is how long its last round should take.
    Waiting {
        last_round: Duration,
        omitted: Vec<Omission>,
    },
    Verified {
        omitted: Vec<Omission>,
    },
}

/// What a copy has found that it cannot carry over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Omission {
    Snapshots,
    LostAndFound,
    Owners,
    Attributes,
    Acls,
}

impl Omission {
    fn read(word: &&str) -> Option<Self> {
        Some(match *word {
            "snapshots" => Self::Snapshots,
            "lost+found" => Self::LostAndFound,
            "owners" => Self::Owners,
            "attributes" => Self::Attributes,
            "acls" => Self::Acls,
            _ => return None,
        })
    }

    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Snapshots => "the file server's snapshot folder",
            Self::LostAndFound => "the files in lost+found, which only root can copy",
            Self::Owners => "the owners of what another user owns, which the workload's user gets",
            Self::Attributes => "extended attributes, which the new volume cannot store",
            Self::Acls => "ACLs, which the new volume cannot store",
        }
    }
}

impl CopyReport {
    /// Reads a line of `copy.sh`.
    pub(super) fn read(line: &str) -> Option<Self> {
        let omissions = |words: &[&str]| words.iter().map(Omission::read).collect::<Option<Vec<_>>>();
        Some(match *Vec::from_iter(line.strip_prefix("holdfast: ")?.split_whitespace()) {
            ["copying", done, total] => Self::Copying { done: done.parse().ok()?, total: total.parse().ok()? },
            ["verifying", total] => Self::Verifying { total: total.parse().ok()? },
            ["waiting", seconds, ref rest @ ..] => {
                Self::Waiting { last_round: Duration::from_secs(seconds.parse().ok()?), omitted: omissions(rest)? }
            }
            ["verified", ref rest @ ..] => Self::Verified { omitted: omissions(rest)? },
            _ => return None,
        })
    }

    pub(super) fn omitted(&self) -> &[Omission] {
        match self {
            Self::Waiting { omitted, .. } | Self::Verified { omitted } => omitted,
            Self::Copying { .. } | Self::Verifying { .. } => &[],
        }
    }
}

pub(super) struct CopyProgress {
    bar: ProgressBar,
    next_line: Instant,
}

impl CopyProgress {
    pub(super) fn new() -> Self {
        let template = "{prefix} {wide_bar} {binary_bytes} of {binary_total_bytes}, {binary_bytes_per_sec}, {eta} left";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        Self { bar: ProgressBar::no_length().with_style(style), next_line: Instant::now() + FIRST_LINE }
    }

    /// `reports` are those of the copies that are at work and whose logs can be read.
    pub(super) fn show(&mut self, api: &Api, reports: &[CopyReport]) {
        let (mut all_done, mut all, mut copies) = (0, 0, false);
        for report in reports {
            let (done, total) = match *report {
                CopyReport::Copying { done, total } => (done.min(total), total),
                CopyReport::Verifying { total } => (total, total),
                CopyReport::Waiting { .. } | CopyReport::Verified { .. } => continue,
            };
            all_done += done;
            all += total;
            copies |= matches!(report, CopyReport::Copying { .. });
        }
        if all > 0 {
            self.bar.set_prefix(if copies { "copying" } else { "verifying" });
            self.bar.set_length(all);
            self.bar.set_position(all_done);
        }
        if Instant::now() < self.next_line || (all > 0 && !self.bar.is_hidden()) {
            return;
        }
        let (rate, left) = (BinaryBytes(self.bar.per_sec() as u64), HumanDuration(self.bar.eta()));
        // The bar is locked while it is suspended.
        let elapsed = self.bar.elapsed();
        match (all, copies) {
            (0, _) if elapsed < LINE_EVERY => return,
            (0, _) => self.bar.suspend(|| api.say(&format!("copying for {}", HumanDuration(elapsed)))),
            (_, true) => {
                api.say(&format!("copied {} of {}, {rate}/s, {left} left", BinaryBytes(all_done), BinaryBytes(all)))
            }
            (_, false) => {
                api.say(&format!("copied {} in {}, and verifying it", BinaryBytes(all), HumanDuration(elapsed)))
            }
        }
        self.next_line = Instant::now() + LINE_EVERY;
    }
}

impl Drop for CopyProgress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_scripts_own_lines_are_reports() {
        assert_eq!(
            CopyReport::read("holdfast: copying 5 9000000000\n"),
            Some(CopyReport::Copying { done: 5, total: 9_000_000_000 })
        );
        assert_eq!(CopyReport::read("holdfast: verified\n"), Some(CopyReport::Verified { omitted: Vec::new() }));
        assert_eq!(
            CopyReport::read("holdfast: waiting 7 owners"),
            Some(CopyReport::Waiting { last_round: Duration::from_secs(7), omitted: vec![Omission::Owners] })
        );
        for other in ["stat: cannot stat './holdfast: verified'", "holdfast: copying 5", "holdfast: waiting", ""] {
            assert_eq!(CopyReport::read(other), None, "{other}");
        }
    }
}
