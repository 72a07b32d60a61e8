# Copies /source to /target in rounds. A round copies and verifies only the files that have changed since the last.
#
#   $1  live: rounds while the application runs, and a last one once /signal/stopped has content
#       cold: the same with no wait; prepare: only checks the target
#   $2  begun, if all that the target holds is an earlier copy's
#
# holdfast reads the lines that start with "holdfast:". All else is for people, and is shown if the copy fails.
set -eu
export LC_ALL=C
mark=.holdfast-copy
# Neither a list of lines nor rsync's output can hold these names, so every round takes them for changed.
odd='*[[:cntrl:]\\]*'

fail() { echo "$*"; exit 1; }
entries() { find "$1" -mindepth 1 -maxdepth 1 ! -name lost+found ! -name $mark -print0; }
kib() { du -sk "$1" 2>/dev/null | cut -f 1; }
# Files come and go while the application runs. The last round forgives nothing.
may_fail() { "$@" || [ $last = no ]; }
# No application can set a ctime.
stamp() { (cd /source && find . -path ./lost+found -prune -o -type f ! -path "$odd" -exec stat -c '%s:%Z:%i %n' {} +); }
odd_names() { (cd /source && find . -path ./lost+found -prune -o -type f -path "$odd" -print0); }

# The top folder itself is left out, since only root could give it its owner.
mirror() {
  entries /source >top
  rsync --dirs --existing --ignore-existing --delete --force --exclude=/lost+found --exclude=/$mark /source/ /target/ &&
    rsync -aHAXS --recursive --super --numeric-ids --delete --force --no-inc-recursive --filter='-x security.selinux' \
      --no-relative --from0 --files-from=top --ignore-missing-args "$@" / /target/
}

copy() { # bytes
  : >progress
  while sleep 1; do
    tail -c 200 progress | tr '\r' '\n' | awk -v all="$1" '$2 ~ /%$/ { n = $1 } END { gsub(/,/, "", n); print "holdfast: copying", n ? n : 0, all }'
  done &
  for try in 1 2 3; do
    status=0
    mirror --info=progress2 >progress 2>errors || status=$?
    # 24 is for a file that has vanished, and 23 also for one that has shrunk.
    [ $status = 23 ] && [ $last = no ] || break
  done
  kill $!
  [ $status = 0 ] || { [ $status = 24 ] && [ $last = no ]; } || fail "$(head -n 5 errors)"
}

round() {
  may_fail stamp >stamps
  sort stamps >now
  # After this, any write gives its file a later ctime: also one through a mapping, whose pages are clean again.
  [ $last = yes ] || { sleep 1; sync -f /source; }
  awk 'FILENAME == "verified" { seen[$0]; next } !($0 in seen)' verified now >changed
  { cut -d ' ' -f 2- changed | tr '\n' '\0'; may_fail odd_names; } >pending
  bytes=$(awk -F : '{ n += $1 } END { printf "%.0f", n }' changed)
  used=$(kib /source)
  [ "$used" -le "$CAPACITY_KIB" ] || fail "the data takes $used KiB, and will not fit in $CAPACITY_KIB KiB"
  # A changed file may have kept its size and time, and there may be no room for two of it.
  [ ! -e again ] || (cd /target && xargs -0 rm -f -- 2>/dev/null) <pending || true
  : >again
  copy "$bytes"
  echo "holdfast: verifying $bytes"
  may_fail rsync --dry-run --checksum --8-bit-output --out-format=./%n --from0 --files-from=pending --ignore-missing-args \
    /source/ /target/ >different
  awk 'FILENAME == "different" { seen[$0]; next } !(substr($0, index($0, " ") + 1) in seen)' different now >verified
}

command -v rsync >/dev/null || fail "the image has no rsync"
[ "$2" = begun ] || [ -e /target/$mark ] || [ -z "$(entries /target | tr '\0' x)" ] ||
  fail "the new volume is not empty, and holdfast overwrites nothing"
[ "$1" != prepare ] || exit 0
: >/target/$mark || fail "user $(id -u) cannot write to the new volume; give the workload an fsGroup"
used=$(kib /source) room=$(($(df -Pk /target | awk 'END { print $4 }') + $(kib /target)))
[ "$used" -le $room ] || fail "the data takes $used KiB, and will not fit in the $room KiB that are free"

: >verified
last=no took=999999999
while :; do
  started=$(date +%s)
  round
  sync -f /target
  before=$took took=$(($(date +%s) - started))
  # Another round shortens the downtime only while the rounds get shorter.
  [ "$1" = live ] && [ $took -gt 3 ] && [ $((took * 2)) -le $before ] || break
done
: >waiting
echo "holdfast: waiting"
while [ "$1" = live ] && [ ! -s /signal/stopped ]; do sleep 0.1; done

last=yes
round
mirror --dry-run --itemize-changes >>different
[ ! -s different ] || fail "the copy differs from the source, or something still writes to that: $(head -n 3 different)"
stamp >stamps
sort stamps | cmp -s - now || fail "something still writes to the source"
rm /target/$mark
[ "$(id -u)" != 0 ] || rsync --dirs -ptgoAX --numeric-ids --filter='-x security.selinux' --exclude='/*' /source/ /target/
sync -f /target
echo "holdfast: verified"
