# shellcheck shell=bash
# Makes container images from Debian's packages, with no container engine. The caller sets $work to an empty folder.

# Copies the shared libraries of programs to the same paths under a folder. A static program has none.
add_libraries() { # folder programs...
  local root=$1 library
  shift
  for library in $(ldd "$@" 2>/dev/null | grep -o '[[:space:]]/[^ ]*' | sort -u); do
    install -D "$library" "$root$(realpath -s "$library")"
  done
}

# Fills a new folder with BusyBox and rsync. apt's lists of packages must be up to date.
add_shell_and_rsync() { # folder
  local debs=$work/debs root=$1 program
  mkdir -p "$debs" "$root"/{bin,etc,tmp,licenses}
  chmod 755 "$root" && chmod 1777 "$root/tmp"
  (cd "$debs" && apt-get -o APT::Sandbox::User="$(id -un)" download -qq busybox-static rsync libpopt0)
  for deb in "$debs"/*.deb; do dpkg -x "$deb" "$debs"; done
  cp "$(find "$debs" -type f -name busybox -path '*bin/*' | head -n 1)" "$debs/usr/bin/rsync" "$root/bin/"
  for program in $("$root/bin/busybox" --list); do [ -e "$root/bin/$program" ] || ln -s busybox "$root/bin/$program"; done
  for program in busybox-static rsync libpopt0; do cp "$debs/usr/share/doc/$program/copyright" "$root/licenses/$program"; done
  install -D -t "$root/lib" "$debs"/usr/lib/*/libpopt.so.0
  add_libraries "$root" "$root/bin/rsync"
}

# Writes a folder as an image of one layer, in the form of `docker save`. The config is JSON.
write_image() { # file folder config tags...
  local file=$1 root=$2 config=$3 tags
  shift 3
  tags=$(printf '"%s",' "$@")
  tar -C "$root" --owner 0 --group 0 -cf "$work/layer.tar" .
  cat >"$work/config.json" <<JSON
{"architecture": "$(dpkg --print-architecture)", "os": "linux", "config": $config,
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$work/layer.tar" | cut -d ' ' -f 1)"]}}
JSON
  echo "[{\"Config\": \"config.json\", \"Layers\": [\"layer.tar\"], \"RepoTags\": [${tags%,}]}]" >"$work/manifest.json"
  tar -C "$work" -cf "$work/image.tar" layer.tar config.json manifest.json
  mv "$work/image.tar" "$file"
}
