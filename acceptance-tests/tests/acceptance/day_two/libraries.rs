use std::fs;

use anyhow::Result;
use testbed::job::{Jar, Quirk};
use testbed::stack::{DEPLOYMENT, Stack, VERSION};

on!(terraform_flink_1_20, Terraform, Session::shared(Version::V1_20)?, [their_content_is_part_of_the_version]);

fn their_content_is_part_of_the_version(mut stack: Stack) -> Result<()> {
    let jar = Jar::new("1").with(Quirk::NeedsLibraries);
    stack.build(&jar)?;
    // Two libraries may well have one file name.
    let mut libraries = vec!["a/library.jar", "b/library.jar"];
    for (library, path) in jar.libraries(stack.backend().flink_version())?.iter().zip(&libraries) {
        stack.workspace.write(path, fs::read(library)?)?;
    }
    stack.config.version.set("libraries", libraries.clone());
    let first = stack.deploy()?.job;

    let directory = stack.workspace.path().to_owned();
    fs::rename(directory.join(libraries[1]), directory.join("moved.jar"))?;
    libraries[1] = "moved.jar";
    stack.config.version.set("libraries", libraries.clone());
    stack.change_in_place(VERSION)?;

    libraries.push("third.jar");
    stack.config.version.set("libraries", libraries.clone());
    stack.workspace.write("third.jar", "404 Not Found")?;
    stack.plan()?.failed_with(&["third.jar", "not a jar"])?;
    assert_eq!(stack.running()?.job, first);

    for build in ["a", "b"] {
        stack.build_at("third.jar", &Jar::new(build).with(Quirk::NeedsLibraries))?;
        let upgrade = stack.apply()?.succeeded()?;
        assert_eq!([VERSION, DEPLOYMENT].map(|it| upgrade.action(it)), ["replace", "replace"]);
        assert_eq!(stack.running()?.build, "1");
    }
    stack.finish().map(drop)
}
