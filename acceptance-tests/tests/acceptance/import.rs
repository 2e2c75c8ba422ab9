//! Bringing a running job back under Terraform, on every back end.

use anyhow::Result;
use testbed::stack::{APPLICATION, DEPLOYMENT, RESOURCES, Stack, VERSION};

on_every_backend! {
    main: [],
    others: [by_command_replaces_nothing, by_block_replaces_nothing, a_bad_id_is_explained],
}

fn by_command_replaces_nothing(stack: Stack) -> Result<()> {
    import_after_losing_the_state(stack, |stack, address, id| {
        stack.workspace.import(address, id)?.succeeded().map(drop)
    })
}

fn by_block_replaces_nothing(stack: Stack) -> Result<()> {
    import_after_losing_the_state(stack, |stack, address, id| {
        stack.config.import(address, id);
        Ok(())
    })
}

fn import_after_losing_the_state(mut stack: Stack, import: fn(&mut Stack, &str, &str) -> Result<()>) -> Result<()> {
    stack.config.deployment.set("parallelism", 2).set("entry_class", "counter.CounterJob").set("rollback", false);
    stack.set_arguments(&["--tag", "b", "--tag", "a"]);
    let job = stack.deploy()?.job;
    let ids =
        |stack: &Stack| RESOURCES.iter().map(|it| stack.workspace.attribute(it, "id")).collect::<Result<Vec<_>>>();
    let before = ids(&stack)?;

    stack.workspace.lose_state()?;
    for (address, id) in RESOURCES.iter().zip(&before) {
        import(&mut stack, address, id)?;
    }
    // An update adopts what the service cannot report, such as `source`.
    let adoption = stack.apply()?.succeeded()?;
    assert!(adoption.changes.values().all(|action| ["import", "update"].contains(&action.as_str())), "{adoption}");
    assert_eq!((ids(&stack)?, stack.running()?.job), (before, job));
    stack.workspace.check_plan_is_empty()?;

    stack.upgrade_to("2")?;
    stack.finish().map(drop)
}

fn a_bad_id_is_explained(mut stack: Stack) -> Result<()> {
    let workspace = stack.written()?;
    for (address, last) in [(APPLICATION, ""), (VERSION, "/APPLICATION_VERSION_ID"), (DEPLOYMENT, "/DEPLOYMENT_ID")] {
        workspace
            .import(address, "just-a-name")?
            .failed_with(&[&format!("PROJECT/SERVICE_NAME/APPLICATION_ID{last}")])?;
    }

    stack.config.omitted = vec![VERSION, DEPLOYMENT];
    stack.apply()?.succeeded()?;
    let [id, application_id] = ["id", "application_id"].map(|name| stack.workspace.attribute(APPLICATION, name));
    let id_of_nothing = id?.replace(&application_id?, "00000000-0000-4000-8000-000000000000");
    stack.workspace.lose_state()?;
    stack.workspace.import(APPLICATION, &id_of_nothing)?.failed_with(&[]).map(drop)
}
