//! The one place that decides a run's status, for every command and host.
//!
//! | Status | When |
//! |---|---|
//! | 0 | All that the change touches was judged, nothing will be refused, and no data goes without consent |
//! | 1 | Something will be refused or silently dropped, or data would or may go without consent |
//! | 2 | holdfast failed to look at something that the change touches |

use super::outcome::{Action, Judged, Outcome, Verdict};

pub(crate) const PASSED: u8 = 0;
pub(crate) const REFUSED: u8 = 1;
pub(crate) const FAILED: u8 = 2;

/// How many places that kubectl cannot read are named.
const MAX_UNREADABLE: usize = 20;

/// Something that bears on the status, and is no single object's verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Concern {
    /// The change is known to fail, or to do harm.
    Refusal,
    /// holdfast failed to look at something that the change touches.
    Failure,
    /// The mode that the user chose cannot show something. It fails only a strict run.
    BlindSpot,
}

impl Outcome {
    /// 0 if the output may be applied, 1 if something would be refused or data would go without consent, 2 if
    /// holdfast failed to look at something that the change touches, or a strict run could not check it all.
    pub fn exit_code(&self) -> u8 {
        let is_refused = self.with_action(Action::Abort).any(|object| object.verdict != Verdict::Unchecked);
        let loses_data = self.removed.iter().any(|object| object.action == Action::Abort);
        if is_refused || loses_data || self.has(Concern::Refusal) {
            return REFUSED;
        }
        if self.has(Concern::Failure) || self.objects.iter().any(|object| object.is_unread) {
            return FAILED;
        }
        if self.strict && self.count_unchecked() > 0 {
            return FAILED;
        }
        PASSED
    }

    /// Records a concern, with the note that explains it.
    pub(crate) fn raise(&mut self, concern: Concern, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note.clone());
        }
        if !self.concerns.iter().any(|(known, text)| *known == concern && *text == note) {
            self.concerns.push((concern, note));
        }
    }

    /// Stops the run for a cause that no pin and no recreation resolves.
    pub(crate) fn refuse(&mut self, note: impl Into<String>) {
        self.raise(Concern::Refusal, note);
        self.advice = None;
    }

    /// Stops a run whose manifests kubectl could not read at these places.
    pub(crate) fn refuse_unreadable(&mut self, places: &[String]) {
        for place in places.iter().take(MAX_UNREADABLE) {
            self.refuse(place);
        }
    }

    /// Takes over the notes and the concerns of a run that is part of this one.
    pub(crate) fn adopt_notes(&mut self, part: &Self) {
        for note in &part.notes {
            if !self.notes.contains(note) {
                self.notes.push(note.clone());
            }
        }
        for (concern, note) in &part.concerns {
            self.raise(*concern, note);
        }
    }

    pub(crate) fn has(&self, concern: Concern) -> bool {
        self.concerns.iter().any(|(known, _)| *known == concern)
    }

    /// How many objects, and other things that the change touches, could not be checked.
    pub(crate) fn count_unchecked(&self) -> usize {
        let objects = self.objects.iter().filter(|object| Judged::is_unchecked(object));
        let others = self.concerns.iter().filter(|(concern, _)| *concern != Concern::Refusal);
        objects.count() + others.count()
    }
}
