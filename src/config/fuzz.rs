use std::fs;

use super::edit::Setting;
use super::{Settings, Size, Span};
use crate::fuzz;

const VALUES: [&str; 9] =
    ["30d", "2 Weeks", "1h 30s", "6months", "never", "10GB", "1.5 gb", "512MiB", "unlimited"];

#[test]
fn a_length_of_time_or_a_size_reads_back_as_it_is_shown() {
    fuzz::run("lengths of time and sizes", 5_000, |mutator| {
        let text = mutator.text(&VALUES);
        if let Ok(span) = text.parse::<Span>() {
            assert_eq!(Span::period(&span.to_string()), Ok(span));
        }
        // Beyond a petabyte, a size is rounded.
        if let Ok(size @ Size(None | Some(..1_000_000_000_000_000))) = text.parse() {
            assert_eq!(size.to_string().parse(), Ok(size));
        }
    });
}

#[test]
fn changing_a_setting_changes_just_that_one() {
    let files = [
        "# mine\n[capture]\ninclude = ['.env', \"*.pem\"] # why\ndata = false\n\n[retention]\nttl = '7d'\n",
        "retention.max_size = '10GB'\r\nretention.workspaces.'/work/a' = 'never'\r\n",
        "summarizer = { command = '''cat\n''', timeout = '5min' }\n",
        "# nothing yet\n",
    ];
    let keys =
        ["capture.include", "capture.data", "retention.ttl", "retention.max_size", "summarizer.command"];
    let values = [&VALUES[..], &["true", "['a', 'b']", "llm -s 'sum up'\necho"]].concat();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.toml");
    fuzz::run("settings", 500, |mutator| {
        fs::write(&path, mutator.text(&files)).unwrap();
        Settings::salvage(&path);
        let before = Settings::load(&path);
        let key = mutator.pick(&keys);
        let setting = Setting::named(key).unwrap();
        let Ok(value) = setting.parse(&[mutator.text(&values)]) else { return };
        let alone: Settings = toml_edit::de::from_str(&format!("{key} = {value}")).unwrap();
        let edited = setting.edited(&path, None, Some(value));
        let Ok(before) = before else { return };
        // TOML lets a list stand for a table, and such a file is refused rather than edited.
        let Ok(edited) = edited else { return };
        fs::write(&path, edited).unwrap();
        let after = Settings::load(&path).unwrap();
        assert_eq!(after.retention.workspaces, before.retention.workspaces);
        for other in keys {
            let expected = if other == *key { &alone } else { &before };
            let other = Setting::named(other).unwrap();
            assert_eq!(other.value_in(&after).unwrap(), other.value_in(expected).unwrap());
        }
    });
}
