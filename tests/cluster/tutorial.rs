//! Each command of `docs/tutorial.md` gives the output that the page shows.

use crate::support::{ControlPlane, Helm, Spec, root};

/// Each command, with the lines below it.
fn steps(page: &str) -> Vec<(&str, Vec<&str>)> {
    let mut steps = Vec::<(_, Vec<_>)>::new();
    for block in page.split("```console\n").skip(1) {
        for line in block.split_once("```").unwrap().0.lines() {
            match line.strip_prefix("$ ") {
                Some(command) => steps.push((command, Vec::new())),
                None => steps.last_mut().unwrap().1.push(line),
            }
        }
    }
    steps
}

/// `...` stands for any text.
fn shows(output: &str, expected: &str) -> bool {
    output
        .lines()
        .any(|line| expected.split("...").try_fold(line, |rest, part| Some(rest.split_once(part)?.1)).is_some())
}

#[test]
fn it_can_be_followed_to_the_letter() {
    let page = std::fs::read_to_string(root().join("docs/tutorial.md")).unwrap();
    let plane = ControlPlane::start(Spec { controllers: true, ..Spec::default() });
    let sandbox = plane.sandbox();
    sandbox.run("cp").arg("-r").arg(root().join("examples")).arg(".").ok();
    assert!(steps(&page).len() > 10);
    for (command, lines) in steps(&page) {
        let output = sandbox.run("bash").with_helm(Helm::V4).args(["-c", &format!("{{ {command}\n}} 2>&1")]).ok();
        for line in lines {
            assert!(line.is_empty() || shows(&output.stdout, line), "{line:?} is not in {output}");
        }
    }
}
