//! Sharded runs with no scheduler. tests/python/cluster.py runs them on Slurm.

use crate::project::{Project, STUDY, assert_has};

#[test]
fn shards_give_a_local_run_s_tables_and_compute_each_node_once() {
    let manifest = format!("{STUDY}  table: {{kind: summarize, of: score, over: [seed]}}");
    let (local, sharded) = (Project::new(&manifest), Project::new(&manifest));
    local.run("");
    while let Some((tasks, wave)) = sharded
        .ok("shard prepare study.yaml --shards 3")
        .trim()
        .split_once(' ')
    {
        (0..tasks.parse().unwrap())
            .for_each(|task: usize| drop(sharded.ok(&format!("shard run {wave} {task}"))));
    }
    assert_has(&sharded.ok("cache stats"), &["26 nodes"]);
    assert_eq!(sharded.run(""), "");
    assert_eq!(sharded.tables(), local.tables());
}

#[test]
fn a_worker_with_other_code_refuses() {
    let project = Project::new(STUDY);
    let prepared = project.ok("shard prepare study.yaml --shards 2");
    let wave = prepared.trim().split_once(' ').unwrap().1;
    project.replace(&format!("{wave}/wave.json"), koopflow::CODE_DIGEST, "other");
    project.fails(&format!("shard run {wave} 0"), 1, &["the work needs other"]);
    project.fails(
        "shard run nowhere 0",
        1,
        &["this host cannot reach nowhere"],
    );
}

#[test]
fn without_slurm_the_error_says_so() {
    let project = Project::new(STUDY);
    let reply = Project::reply(
        project
            .command("run study.yaml --executor slurm")
            .env("PATH", project.path("")),
    );
    assert_eq!(reply.code, 1);
    assert_has(&reply.err, &["`sbatch` could not be started"]);
}
