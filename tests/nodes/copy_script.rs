//! The script that copies, in the image's own shell and with no pod around it, under seeded changes of its source.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::support::{Sandbox, tools};

/// Folders have times too, but for the top one.
const LISTING: &str = r#"
    find . -mindepth 1 -printf '%p %y %U:%G %m %Ts %l\n' | sort | cat -v
    find . -type f -printf '%p %n\n' -exec md5sum {} + | sort | cat -v"#;
const NAMES: [&str; 7] = ["a", "b", "c", "#d e", "line\nbreak", "lost+found", ".snapshot"];

/// The image, unpacked.
struct Container {
    sandbox: Sandbox,
    root: PathBuf,
}

impl Container {
    fn new() -> Self {
        let sandbox = Sandbox::offline();
        let unpack = "mkdir root && tar -xOf \"$0\" layer.tar | tar -C root -x && mkdir root/{source,target,dev,proc}";
        sandbox.run("bash").args(["-ec", unpack]).arg(tools::root().join("images/busybox.tar")).ok();
        Self { root: sandbox.dir().join("root"), sandbox }
    }

    /// Runs the script. `meanwhile` is what the application does between the live rounds and the last.
    fn copy(&self, state: &str, meanwhile: impl FnOnce()) {
        let enter = "rm -rf work signal && mkdir work signal && touch dev/null && mount --bind /dev/null dev/null
            mount --rbind . . && cd \"$PWD\" && mount -t proc proc proc && exec chroot . /bin/sh -c \"cd /work; $0\" copy \"$@\"";
        let (script, changes) =
            (include_str!("../../src/plan/moving/copy.sh"), include_str!("../../src/plan/moving/changes.awk"));
        let run = self.sandbox.run("unshare").args(["--mount", "bash", "-ec", enter, script, "live", state, changes]);
        let mut run = run.current_dir(&self.root).env("CAPACITY_KIB", "1000000").env("PATH", "/bin:/usr/bin:/usr/sbin");
        let mut child = run.command().stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let before = Vec::from_iter(lines.by_ref().take_while(|line| !line.starts_with("holdfast: waiting")));
        meanwhile();
        fs::write(self.root.join("signal/stopped"), "now").unwrap();
        let after = Vec::from_iter(lines);
        assert!(child.wait().unwrap().success(), "{before:?} {after:?}");
    }

    fn listing(&self, volume: &str) -> String {
        self.sandbox.run("bash").args(["-ec", LISTING]).current_dir(self.root.join(volume)).ok().stdout
    }
}

/// Does something to a path of the source, if that can be done. No path leads through a link.
fn change(source: &Path, random: &mut fastrand::Rng) {
    let mut any_path = || {
        let mut path = source.join(NAMES[random.usize(..NAMES.len() - 2)]);
        while !path.is_symlink() && path.is_dir() && random.u8(..4) > 0 {
            path.push(NAMES[random.usize(..NAMES.len())]);
        }
        path
    };
    let (path, other) = (any_path(), any_path());
    let _ = match random.u8(..11) {
        0 | 1 => fs::create_dir(path),
        2 | 3 if !path.is_symlink() => fs::write(path, random.u64(..).to_le_bytes()),
        4 => fs::rename(path, other),
        5 => fs::hard_link(path, other),
        6 => symlink(other.file_name().unwrap(), path),
        7 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
        8 if !path.is_symlink() => fs::set_permissions(path, fs::Permissions::from_mode(0o400 | random.u32(..0o400))),
        // The same size and the same time, with other bytes.
        9 if !path.is_symlink() && path.is_file() => {
            let file = fs::File::options().write(true).open(path).unwrap();
            let time = file.metadata().unwrap().modified().unwrap();
            file.write_all_at(&[random.u8(..)], 0).and_then(|()| file.set_modified(time))
        }
        _ => Ok(()),
    };
}

#[test]
fn the_target_is_as_the_source_whatever_happens_between_rounds_and_between_tries() {
    let seed = std::env::var("HOLDFAST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (container, mut random) = (Container::new(), fastrand::Rng::with_seed(seed));
    let source = container.root.join("source");
    let mut changes = |count| (0..count).for_each(|_| change(&source, &mut random));
    for state in ["new"].into_iter().chain(["begun"; 7]) {
        changes(150);
        container.copy(state, || changes(60));
        assert_eq!(container.listing("target"), container.listing("source"));
    }
}

#[test]
fn a_large_file_is_changed_in_place_and_recovered_files_are_carried() {
    let container = Container::new();
    let (source, target) = (container.root.join("source"), container.root.join("target"));
    for volume in [&source, &target] {
        fs::create_dir(volume.join("lost+found")).unwrap();
    }
    fs::write(source.join("lost+found/#12"), "recovered").unwrap();
    fs::create_dir(source.join(".snapshot")).unwrap();
    let pages = fs::File::create(source.join("pages")).unwrap();
    pages.set_len(64 << 20).unwrap();
    let mut first_copy = None;
    container.copy("new", || {
        first_copy = Some(fs::File::open(target.join("pages")).unwrap());
        pages.write_all_at(b"row", 32 << 20).unwrap();
    });
    assert_eq!(container.listing("target"), container.listing("source"));
    let copied = first_copy.unwrap().metadata().unwrap();
    assert!(copied.nlink() == 1 && copied.blocks() * 512 < 1 << 20, "{copied:?}");
}
