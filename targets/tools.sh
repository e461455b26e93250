# shellcheck shell=bash
# Fetches the tools for cross-building and linting, once, into the user's cache. Sourced from the
# top of the repository.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/pinch

# Puts the programs of requirements.txt on the PATH.
use_python_tools() {
    local folder=$tools/python
    if ! cmp -s targets/requirements.txt "$folder/requirements.txt"; then
        python3 -m venv "$folder"
        "$folder/bin/pip" install --quiet --disable-pip-version-check -r targets/requirements.txt
        cp targets/requirements.txt "$folder/"
    fi
    PATH=$folder/bin:$PATH
}

# has_rust_target TRIPLE: whether its standard library is installed, or rustup can install it.
has_rust_target() {
    [[ -d $(rustc --print target-libdir --target "$1") ]] || rustup target add "$1" &>/dev/null
}

# Prints the folder with the source of this compiler's standard library.
rust_source() {
    local library=lib/rustlib/src/rust/library folder version
    folder=$(rustc --print sysroot)
    if [[ ! -d $folder/$library ]] && ! rustup component add rust-src &>/dev/null; then
        version=$(rustc --version | cut -d' ' -f2)
        folder=$tools/rust-src-$version
        [[ -d $folder/$library ]] ||
            micromamba create --quiet --yes --no-deps --prefix "$folder" \
                --override-channels --channel conda-forge "rust-src=$version" >&2 ||
            return
    fi
    echo "$folder/$library"
}
