# Compares a walk of the source, on stdin, with the file "known", which says what the target holds.
#
# A line of either is "MODE:LINKS:INODE:SIZE:CTIME ./PATH", with the mode in hex. It writes three lists of paths:
# "gone" are to be removed first, "rewritten" are large files that have changed in place, and "pending" are all others
# to copy. It prints how many bytes there are to copy, and the largest size.

function path_of(line) { return substr(line, index(line, " ") + 1) }
function type_of(mode) { return substr(mode, 1, 1) }
function is_folder(mode) { return type_of(mode) == "4" }
function is_read_only(mode) { return mode ~ /[0-7].$/ }

# Whether what the target holds cannot be changed in place into what the source has now.
function is_replaced(old_line, new_line,    old, new) {
  split(old_line, old, ":")
  split(new_line, new, ":")
  if (type_of(old[1]) != type_of(new[1])) return 1
  if (is_folder(old[1])) return 0
  # An earlier try has left it, so it is not known what it is linked to.
  if (old[3] == "?") return old[2] > 1
  return old[3] != new[3] || is_read_only(old[1])
}

# Whether a large file is where it was, and has not grown by so much that a hole in it would matter.
function is_rewritten(old_line, new_line,    old, new) {
  split(old_line, old, ":")
  split(new_line, new, ":")
  return new[2] == 1 && old[4] + 0 >= LARGE && new[4] - old[4] < LARGE
}

# This is done before the writers stop.
BEGIN {
  LARGE = 16 * 1024 * 1024
  while ((getline line <"known") > 0) {
    known[line]
    split(line, stamp, ":")
    if (stamp[2] > 1 && !is_folder(stamp[1])) inode_of_link[line] = stamp[3]
  }
}

$0 in known { delete known[$0]; next }

{
  split($0, stamp, ":")
  changed_inodes[stamp[3]]
  # A name that no line can hold has only its stamp here.
  if (!index($0, " ")) next
  changed[path_of($0)] = $0
  in_order[count++] = path_of($0)
  bytes += stamp[4]
  if (stamp[4] + 0 > largest) largest = stamp[4] + 0
}

END {
  for (line in known) {
    path = path_of(line)
    if (!(path in changed) || is_replaced(line, changed[path])) print path >"gone"
    else if (is_rewritten(line, changed[path])) rewritten[path]
  }
  for (at = 0; at < count; at++) {
    if (in_order[at] in rewritten) print in_order[at] >"rewritten"
    else print in_order[at] >"pending"
  }
  # rsync links only the names that it is given together.
  for (line in inode_of_link) {
    if (inode_of_link[line] in changed_inodes && !(line in known)) print path_of(line) >"pending"
  }
  printf "%.0f %.0f\n", bytes, largest
}
