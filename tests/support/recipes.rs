//! Reads the manual's page of recipes.

/// One section of the page.
pub struct Recipe {
    /// The parts that the page quotes of the server's message, for each wording that releases have.
    pub errors: Vec<Vec<String>>,
    /// The lines of its shell block, without their comments.
    pub commands: Vec<String>,
}

/// The recipe under this heading.
pub fn recipe(heading: &str) -> Recipe {
    let page = std::fs::read_to_string(super::root().join("docs/recipes.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.lines().next() == Some(heading)).unwrap();
    let block = |language: &str| {
        section.split(&format!("```{language}\n")).nth(1).unwrap_or_default().split("```").next().unwrap()
    };
    Recipe {
        errors: block("text")
            .lines()
            .map(|line| line.split('…').map(|part| part.trim().to_owned()).collect())
            .collect(),
        commands: block("sh").lines().map(|line| line.split(" # ").next().unwrap().trim().to_owned()).collect(),
    }
}
