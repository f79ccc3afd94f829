use super::tests::Disk;
use super::wrappers::FollowScript;
use super::{powershell, statements};
use crate::fuzz;

const BASH: &[&str] = &[
    "rm -rf -- d/* './a b' \"$HOME\"/.bashrc ~/x *.d[ab] .?.db",
    "cd d && mv -t ../e x s/ || cp -rT s ../e; pushd ../e >/dev/null; rm ./*; popd",
    "A=a.db; B=(d e); for f in {a,b}.db {1..3} ${B[@]}; do : > \"${f}\" 2>&1; done; rm ${A%.db}* $'\\x61\\n'",
    "sudo -u me env -C d X=1 timeout 5 bash -lc 'git -C .. clean -fdx -e keep' | tee -a log",
    "find d -name '*.o' -delete; find . -exec rm {} + ; echo a | xargs -I{} rm {}",
    "cat <<-'END' > a.db\n\trm d\nEND\nsed -i.bak -e s/a/b/ b.db; dd if=a of=b.db; truncate -s 0 é.txt",
    "f() { rm \"$1\"; }; if [[ -d d ]]; then (f d); else case $x in a) rm $(pwd)/e;; esac; fi # rm a",
    "rsync -a --delete d/ e; git checkout -- a.db; git stash -u; ln -sf a b; sqlite3 a.db 'DROP TABLE t'",
];

const POWERSHELL: &[&str] = &[
    "Remove-Item -Recurse -Force -Path d\\*, 'a b' -ErrorAction:Ignore; ri *.DB",
    "$a = 'a.db', \"$env:USERPROFILE\\x\"; foreach ($f in $a) { Set-Content $f @'\nrm d\n'@ }",
    "Set-Location d; Get-ChildItem -Filter *.o | Remove-Item; Move-Item -LiteralPath x -Destination ..\\e",
    "cmd /c \"rd /s /q d & del e\\x\"; & 'git.exe' clean -fdx 2>$null > a.db",
    "rm a `\r\n -Force <# rm b #>; if (Test-Path (Join-Path $PWD e)) { Copy-Item d e -Force } # rm c",
];

fn check(name: &str, shell: FollowScript, scripts: &[&str]) {
    let disk = Disk::for_shell(shell);
    let mut paths_seen = 0;
    fuzz::run(name, 500, |mutator| {
        let intentions = disk.read(&mutator.text(scripts));
        for path in intentions.named.iter().map(|named| &named.path).chain(&intentions.folders) {
            let is_plain = path.iter().all(|name| name != ".." && !name.as_encoded_bytes().contains(&0));
            assert!(path.is_absolute() && is_plain, "{path:?}");
            paths_seen += 1;
        }
    });
    assert!(paths_seen > 0);
}

#[test]
fn any_bash_script_gives_only_plain_absolute_paths() {
    check("bash scripts, words and globs", statements::follow, BASH);
}

#[test]
fn any_powershell_script_gives_only_plain_absolute_paths() {
    check("PowerShell scripts", powershell::follow, POWERSHELL);
}
