# SeaweedFS, a real S3 server, from conda-forge.
tools="${EVH_TOOLS:-$HOME/.cache/evh-tools}"
mkdir -p "$tools/bin"

if [ ! -x "$tools/bin/weed" ]; then
  if ! command -v micromamba >/dev/null; then
    echo "SeaweedFS is installed with micromamba, which is not on PATH. Install micromamba, then run this again." >&2
    exit 1
  fi
  rm -rf "$tools/seaweedfs"
  micromamba create -q -y -p "$tools/seaweedfs" -c conda-forge seaweedfs
  test -x "$tools/seaweedfs/bin/weed"
  ln -sf "$tools/seaweedfs/bin/weed" "$tools/bin/weed"
fi
