//! The type that owns each job, for the command line and the menu.

use super::Ckpt;
use crate::converse::resume::Resumer;
use crate::converse::summarize::Summarizer;
use crate::history::blame::Blamer;
use crate::history::bundle::Bundler;
use crate::history::diff::Differ;
use crate::history::export::Exporter;
use crate::history::import::Importer;
use crate::history::log::Log;
use crate::history::query::Querier;
use crate::history::search::Searcher;
use crate::locate::Locator;
use crate::record::catch_up::TranscriptReader;
use crate::record::save::Saver;
use crate::record::workspaces::Registry;
use crate::rewind::Rewinder;
use crate::rewind::fork::Forker;
use crate::status::Inspector;
use crate::upkeep::Expiry;
use crate::upkeep::check::Checker;
use crate::upkeep::cleanup::Cleaner;
use crate::upkeep::forget::Forgetter;

impl Ckpt {
    pub(crate) fn resumer(&self) -> Resumer<'_> {
        Resumer::new(&self.base)
    }

    pub(crate) fn summarizer(&self) -> Summarizer<'_> {
        Summarizer::new(&self.base)
    }

    pub(crate) fn blamer(&self) -> Blamer<'_> {
        Blamer::new(&self.base)
    }

    pub(crate) fn bundler(&self) -> Bundler<'_> {
        Bundler::new(&self.base)
    }

    pub(crate) fn differ(&self) -> Differ<'_> {
        Differ::new(&self.base)
    }

    pub(crate) fn exporter(&self) -> Exporter<'_> {
        Exporter::new(&self.base)
    }

    pub(super) fn importer(&self) -> Importer<'_> {
        Importer::new(&self.base)
    }

    pub(crate) fn log(&self) -> Log<'_> {
        Log::new(&self.base)
    }

    pub(crate) fn querier(&self) -> Querier<'_> {
        Querier::new(&self.base)
    }

    pub(crate) fn searcher(&self) -> Searcher<'_> {
        Searcher::new(&self.base)
    }

    pub(crate) fn locator(&self) -> Locator<'_> {
        Locator::new(&self.base)
    }

    pub(crate) fn transcript_reader(&self) -> TranscriptReader<'_> {
        TranscriptReader::new(&self.base)
    }

    pub(crate) fn saver(&self) -> Saver<'_> {
        Saver::new(&self.base)
    }

    pub(crate) fn registry(&self) -> Registry<'_> {
        Registry::new(&self.base)
    }

    pub(crate) fn forker(&self) -> Forker<'_> {
        Forker::new(&self.base)
    }

    pub(crate) fn rewinder(&self) -> Rewinder<'_> {
        Rewinder::new(&self.base)
    }

    pub(crate) fn inspector(&self) -> Inspector<'_> {
        Inspector::new(&self.base)
    }

    pub(crate) fn checker(&self) -> Checker<'_> {
        Checker::new(&self.base)
    }

    pub(crate) fn cleaner(&self) -> Cleaner<'_> {
        Cleaner::new(&self.base)
    }

    pub(crate) fn forgetter(&self) -> Forgetter<'_> {
        Forgetter::new(&self.base)
    }

    pub(crate) fn expiry(&self) -> Expiry<'_> {
        Expiry::new(&self.base)
    }
}
