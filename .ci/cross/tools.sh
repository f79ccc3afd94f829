# shellcheck shell=bash
# Installs what building and running for other systems needs, into $tools. What is there already stays.

# once NAME COMMAND...: runs the command unless it has succeeded before with the same words.
once() {
    local stamp=${tools:?}/installed/$1
    shift
    mkdir -p "$tools/installed"
    (
        flock 9
        [[ -e $stamp && $(<"$stamp") == "$*" ]] && exit
        "$@"
        echo "$*" >"$stamp"
    ) 9>"$stamp.lock"
}

# Downloads fail now and then.
patiently() {
    "$@" || { sleep 10 && "$@"; } || { sleep 30 && "$@"; }
}

# sandboxed SCRIPT ARGUMENT...: with no network, no environment and a home that is thrown away.
sandboxed() {
    CKPT_TEST_AGENTS=$tools timeout 20m tests/agents/sandbox "$PWD/.ci/cross/$1" "${@:2}"
}

install_debian_packages() {
    dpkg --status "$@" >/dev/null 2>&1 && return
    local get=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    ((EUID == 0)) || get=(sudo "${get[@]}")
    # A source of the machine's own may be out of reach, and Debian's is enough.
    "${get[@]}" update || true
    patiently "${get[@]}" install -y --no-install-recommends "$@" >/dev/null
}

# Zig compiles C for macOS and musl, and links for them.
install_zig() {
    python3 -m venv --clear "$tools/python"
    patiently "$tools/python/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# install_rust VERSION: a toolchain with the source of its standard library.
install_rust() {
    rm -rf "$tools/rust" "$tools"/installed/std-*
    patiently micromamba create --quiet --yes --prefix "$tools/rust" --channel conda-forge --no-deps \
        "rust=$1" "rust-std-x86_64-unknown-linux-gnu=$1" "rust-src=$1"
}

# install_std TARGET OPT_LEVEL: builds the standard library, as no mirror need have it.
install_std() {
    local target=$1 work=$tools/std-$1 lib=$tools/rust/lib/rustlib/$1/lib
    rm -rf "$work" "$lib"
    mkdir -p "$work/src" "$lib"
    touch "$work/src/lib.rs"
    printf '[package]\nname = "empty"\nedition = "2024"\n[workspace]\n' >"$work/Cargo.toml"
    export RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Cembed-bitcode=yes CARGO_PROFILE_RELEASE_OPT_LEVEL=$2
    cargo build --quiet --release --manifest-path "$work/Cargo.toml" --target-dir "$work/target" --target "$target" \
        -Zbuild-std=std,panic_abort,test
    cp "$work/target/$target"/release/deps/*.{rlib,rmeta} "$lib"
    rm -r "$lib"/libempty-* "$work"
    if [[ $target == *-windows-gnu ]]; then
        for part in rsbegin rsend; do
            rustc --emit obj --target "$target" -o "$lib/$part.o" \
                "$tools/rust/lib/rustlib/src/rust/library/rtstartup/$part.rs"
        done
    fi
}

# install_wine RELEASE PACKAGE...: unpacks packages of a later Debian, since Rust's programs need a later Wine.
install_wine() {
    local release=$1 apt=$tools/wine-apt own_release mirror
    shift
    own_release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    # shellcheck disable=SC2016 # apt expands it.
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $own_release" | sed -n 1p)
    rm -rf "$apt" "$tools/wine" "$tools/wine-prefix"
    mkdir -p "$apt"/{lists,archives}/partial "$tools/wine"
    touch "$apt/status"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror:?apt names no Debian mirror} $release main" \
        >"$apt/sources.list"
    local options=(-qq -o "Dir::Etc::SourceList=$apt/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::Cache=$apt"
        -o "Dir::State::Lists=$apt/lists" -o "Dir::State::status=$apt/status" -o "APT::Sandbox::User=$(id -un)"
        -o APT::Update::Error-Mode=any)
    patiently apt-get "${options[@]}" update
    patiently apt-get "${options[@]}" install -y --download-only --no-install-recommends "$@" >/dev/null
    for package in "$apt"/archives/*.deb; do
        dpkg-deb --extract "$package" "$tools/wine"
    done
    rm -r "$apt"
    # Wine loads this only from its own folder and with its own mark, which the package sets when it is configured.
    local zlib=$tools/wine/usr/lib/x86_64-linux-gnu/wine/x86_64-windows/zlib1.dll
    cp "$tools/wine/usr/x86_64-w64-mingw32/lib/zlib1.dll" "$zlib"
    printf 'Wine builtin DLL\0' | dd of="$zlib" bs=1 seek=64 conv=notrunc status=none
    # Wine needs fonts to make its prefix. After that they would only double the time that a program takes to start.
    sandboxed under-wine cmd /c exit
    test -e "$tools/wine-prefix/system.reg"
    rm -rf "$tools"/wine/usr/{share/fonts,share/wine/fonts,lib/x86_64-linux-gnu/libfontconfig*}
}

install_claude_for_windows() {
    rm -rf "$tools/claude"
    mkdir "$tools/claude"
    patiently npm pack --silent --pack-destination "$tools/claude" "@anthropic-ai/claude-code-win32-x64@$1" >/dev/null
    tar --extract --file "$tools"/claude/*.tgz --directory "$tools/claude" --strip-components 1
    rm "$tools"/claude/*.tgz
}
