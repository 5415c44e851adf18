//! The situations that the generated runs must reach.

macro_rules! classes {
    ($($class:ident)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Class { $($class),* }

        const CLASSES: &[Class] = &[$(Class::$class),*];
    };
}

classes! {
    ArmedFired ArmedQuiet
    FiredByAddedRead
    LateFired LateQuiet
    PastRingFiredByWrite PastRingFiredByDelete PastRingQuiet PastRingWithOpenIterator
    NarrowedFired NarrowedQuiet NarrowedAtBothEnds NarrowedWhileArmed SparedWhileArmed
    RowCameAndWent
    Rearmed
    Abandoned
    LiveNews LiveEqualResult
    UniqueKeyRefused WriteUndoneInItsTransaction
    DeepTree
}

#[derive(Debug, Default)]
pub struct Reached(watchpost_fuzz::Reached);

impl Reached {
    pub fn note(&self, class: Class) {
        self.note_if(class, true);
    }

    pub fn note_if(&self, class: Class, reached: bool) {
        self.0.note_if(&format!("{class:?}"), reached);
    }

    pub fn assert_each_at_least(&self, times: usize) {
        self.0.assert_each_at_least(times, CLASSES.iter().map(|class| format!("{class:?}")));
    }
}
