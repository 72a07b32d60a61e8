# Copies /source to /target in rounds. A round walks the source once, and copies and verifies what has changed.
#
#   $1  live: rounds while the application runs, and a last one once /signal/stopped has content
#       cold: one round, of a source that nothing writes to; prepare: only checks the target
#   $2  begun, if all that the target holds is an earlier copy's
#   $3  the program changes.awk
#
# holdfast reads the lines that start with "holdfast:". All else is for people, and is shown if the copy fails.
set -euf
export LC_ALL=C
task=$1 changes=$3
mark=.holdfast-copy
# Neither a list of lines nor rsync's output can hold these names, so every round takes them for changed.
odd='*[[:cntrl:]\\]*'
# The status that has holdfast start the copy again as the workload's user.
root_is_squashed=77
# The words for what is not carried over.
omitted=

fail() { echo "$*"; exit 1; }
is_root() { [ "$(id -u)" = 0 ]; }
is_last() { [ -e last ]; }
omit() { case " $omitted " in *" $1 "*) ;; *) omitted="$omitted $1" ;; esac; }

# Whether a volume is NFS, FUSE, CIFS, SMB2 or ZFS.
is_served() { case $(stat -f -c %t "$1") in 6969 | 65735546 | ff534d42 | fe534d42 | 2fc12fc1) ;; *) false ;; esac; }

# The folders in which a file server shows its snapshots. On a disk, a folder of such a name is data.
snapshot_folders() { # volume
  for name in .snapshot .zfs '~snapshot' '#snapshot'; do
    [ -d "$1/$name" ] || continue
    if is_served "$1" || [ "$(stat -c %d "$1")" != "$(stat -c %d "$1/$name")" ]; then echo "$name"; fi
  done
}

# Runs find below a volume's top folder, without the entries of it that have these names.
find_below() { # volume names expression...
  pruned="-path ./$mark"
  for name in $2; do pruned="$pruned -o -path ./$name"; done
  (cd "$1" && shift 2 && find . -mindepth 1 \( $pruned \) -prune -o "$@")
}

# Prints a line for each entry, and lists those with odd names in the file "odd". No application can set a ctime.
walk() { # volume names format
  : >odd
  find_below "$1" "$2" -path "$odd" -exec sh -c 'printf "%s\0" "$@" >>/work/odd && stat -c "$0" "$@"' "$3" {} + \
    -o -exec stat -c "$3 %n" {} +
}

# An NFS client may keep a file's stamp for a minute after another node has written, but not once it has opened the file.
refresh_stamps() { find_below /source "$not_of_source" -type f -exec head -c 0 {} + >/dev/null 2>&1 || true; }

kib() { # volume names
  find_below "$1" "$2" -prune -print0 | (cd "$1" && xargs -0 -r du -sk 2>/dev/null) |
    awk '$1 ~ /^[0-9]+$/ { sum += $1 } END { printf "%.0f", sum }'
}

# With the whole path, rsync takes no name for a comment, and leaves the top folder alone.
as_list() { xargs -0 -r printf 'source/%s\0'; }
remove_from_target() { (cd /target && xargs -0 -r rm -rf --); }

# With any filter, rsync no longer leaves out by itself the attributes that only the storage or root can set.
transfer() { # list flags...
  list=$1 && shift
  if is_root; then set -- --super "$@"; else set -- --filter='-x security.*' "$@"; fi
  case $omitted in *acls*) ;; *) set -- --acls "$@" ;; esac
  case $omitted in *attributes*) ;; *) set -- --xattrs "$@" ;; esac
  rsync -aH --numeric-ids --force --filter='-x system.*' --filter='-x security.selinux' \
    --from0 --files-from=$list --ignore-missing-args "$@" / /target/
}

# A server that squashes root lets it read less than the workload can, and give no file away.
give_way_if_squashed() {
  is_root && [ ! -e tried ] && grep -q -e 'Permission denied' -e 'chown .* not permitted' errors || return 0
  find_below /target "$not_of_target" -prune -print0 | remove_from_target
  rm -f /target/$mark
  chown "$(stat -c %u:%g /source)" /target 2>/dev/null && chmod "$(stat -c %a /source)" /target || true
  head -n 1 errors
  exit $root_is_squashed
}

# Whether the errors are of something that the target cannot store, which is then left out.
omits_more() {
  was=$omitted
  ! grep -q 'xattr.* not supported' errors || omit attributes
  ! grep -q 'acl.* not supported' errors || omit acls
  [ "$omitted" != "$was" ]
}

copy() { # list flags...
  [ -s "$1" ] || return 0
  # A database's pages are 8 KiB. rsync holds a sum of each block in memory, so a huge file gets larger ones.
  block=8192
  while [ $block -lt 131072 ] && [ $((largest / block)) -gt 1048576 ]; do block=$((block * 2)); done
  # A changed file may have kept its size and time. What an earlier try has left is only verified, if it looks the same.
  compares=
  if [ -e tried ] || is_last; then compares=--ignore-times; fi
  : >progress
  while sleep 1; do
    tail -c 200 progress | tr '\r' '\n' | awk -v all="$bytes" '$2 ~ /%$/ { n = $1 } END { gsub(/,/, "", n); print "holdfast: copying", n ? n : 0, all }'
  done &
  for try in 1 2 3; do
    status=0
    transfer "$@" --inplace --no-whole-file --block-size=$block $compares --info=progress2 >progress 2>errors || status=$?
    # 24 is for a file that has vanished, and 23 also for one that has shrunk.
    [ $status = 23 ] || break
    give_way_if_squashed
    omits_more || ! is_last || break
  done
  kill $!
  [ $status = 0 ] || { [ $status = 24 ] && ! is_last; } || fail "$(head -n 5 errors)"
}

# Lists in the file "different" what the target does not have as the source does.
verify() { # list flags...
  [ -s "$1" ] || return 0
  transfer "$@" --dry-run --8-bit-output --out-format='%i %n' >>different 2>errors || ! is_last ||
    fail "$(head -n 5 errors)"
}

# Returns once the writers have stopped, or after this many seconds.
await_writers() { # seconds
  deadline=$(($(date +%s) + $1))
  while [ ! -s /signal/stopped ] && [ "$(date +%s)" -lt $deadline ]; do sleep 0.1; done
  [ ! -s /signal/stopped ] || : >last
}

round() { # the seconds to wait before it
  mv odd earlier-odd
  rm -f walked
  for file in gone rewritten pending errors different; do : >$file; done
  {
    await_writers "$1"
    date +%s >started
    ! is_last || ! is_served /source || refresh_stamps
    walk /source "$not_of_source" %f:%h:%i:%s:%Z 2>errors && : >walked
  } | tee now | awk "$changes" >sizes
  give_way_if_squashed
  # Files come and go while the application runs. The last round forgives nothing.
  if grep -q 'Permission denied' errors || { is_last && [ ! -e walked ]; }; then
    fail "the source cannot be read: $(head -n 5 errors)"
  fi
  # After this, any write gives its file a later ctime: also one through a mapping, whose pages are clean again.
  is_last || { sleep 1; sync -f /source; }
  # A parent comes first, so that no path leads through a link that has taken a folder's place.
  { sort gone | tr '\n' '\0'; cat earlier-odd; } | remove_from_target
  { tr '\n' '\0' <pending; cat odd; } | as_list >pending.list
  tr '\n' '\0' <rewritten | as_list >rewritten.list
  read -r bytes largest <sizes
  copy pending.list --sparse
  copy rewritten.list
  echo "holdfast: verifying $bytes"
  verify pending.list --checksum
  # rsync has just read every block of these on both volumes, and compared a checksum of each whole file.
  verify rewritten.list
  took=$(($(date +%s) - $(cat started)))
  : >tried
}

# What differs is known with a ctime of 0, so that the next round copies it again.
remember_round() {
  awk 'FILENAME == "different" { path = substr($0, 13); sub(/\/$/, "", path); differs["./" path]; next }
    !index($0, " ") { next }
    substr($0, index($0, " ") + 1) in differs { sub(/:[0-9]+ /, ":0 ") }
    { print }' different now >known
  sync -f /target
}

command -v rsync >/dev/null || fail "the image has no rsync"
not_of_target="lost+found $(snapshot_folders /target)"
[ "$2" = begun ] || [ -e /target/$mark ] || [ -z "$(find_below /target "$not_of_target" -prune -print)" ] ||
  fail "the new volume is not empty, and holdfast overwrites nothing"
[ "$task" != prepare ] || exit 0
: >/target/$mark || fail "user $(id -u) cannot write to the new volume; give the workload an fsGroup"

not_of_source=$(snapshot_folders /source)
[ -z "$not_of_source" ] || omit snapshots
# Only root may write to the target's own lost+found.
if [ -d /source/lost+found ] && recovered=$(ls -A /source/lost+found 2>&1 | head -n 1); then
  [ -n "$recovered" ] && is_root || not_of_source="$not_of_source lost+found"
  [ -z "$recovered" ] || is_root || omit lost+found
fi
is_root || [ -z "$(find_below /source "$not_of_source" ! -user "$(id -u)" -print 2>/dev/null | head -n 1)" ] || omit owners

used=$(kib /source "$not_of_source")
room=$(($(df -Pk /target | awk 'END { print $4 }') + $(kib /target "$not_of_target")))
[ "$used" -le "$CAPACITY_KIB" ] || fail "the data takes $used KiB, and will not fit in $CAPACITY_KIB KiB"
[ "$used" -le $room ] || fail "the data takes $used KiB, and will not fit in the $room KiB that are free"
walk /target "$not_of_target" '%f:%h:?:0:0' | awk 'index($0, " ")' >known

if [ "$task" = cold ]; then
  : >last
  round 0
else
  round 0
  # Another round shortens the downtime only while the rounds get shorter.
  before=$((took * 2))
  while ! is_last && [ $took -gt 3 ] && [ $((took * 2)) -le $before ]; do
    before=$took
    remember_round
    round 0
  done
  # The copies of other claims may take hours, so this one keeps up meanwhile.
  while ! is_last; do
    remember_round
    : >waiting
    echo "holdfast: waiting $((took - 1))$omitted"
    round $((60 + took * 10))
  done
fi

[ ! -s different ] || fail "the copy differs from the source, or something still writes to that: $(head -n 3 different)"
rm /target/$mark
# Only root can give the top folder its owner.
printf './.\0' | as_list >top.list
! is_root || transfer top.list --exclude='/*'
sync -f /target
echo "holdfast: verified$omitted" | tee /dev/termination-log
