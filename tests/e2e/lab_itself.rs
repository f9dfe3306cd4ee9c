//! The lab's own promises, shown without the product.

use std::path::Path;
use std::{env, fs};

use anyhow::ensure;
use nomadpaas_lab::programs::Finished;
use nomadpaas_lab::{self as lab, ClusterSpec, Part, WEB_IMAGES, eventually};
use serde_json::{Value, json};

const SECOND: u64 = 1_000_000_000;

/// A job as someone would register it by hand, with one instance on each of `count` nodes.
fn web_job(count: usize) -> Value {
    json!({"Job": {
        "ID": "web",
        "Constraints": [{"Operand": "distinct_hosts"}],
        "TaskGroups": [{
            "Name": "web",
            "Count": count,
            "Networks": [{"Mode": "bridge", "DynamicPorts": [{"Label": "http", "To": 8080}]}],
            "Services": [{
                "Name": "web",
                "PortLabel": "http",
                "Checks": [{"Type": "http", "Path": "/healthz", "Interval": SECOND, "Timeout": SECOND}],
            }],
            "Tasks": [{"Name": "web", "Driver": "docker", "Config": {"image": WEB_IMAGES[0]}}],
        }],
    }})
}

#[test]
fn every_node_reaches_containers_on_every_node_until_it_is_cut_off() {
    lab::run(async |lab| {
        let cluster = lab.cluster(ClusterSpec::new("aws").nodes(2)).await?;
        cluster.nomad().post("/jobs", &web_job(2)).await?;
        let instances = eventually("both instances pass", async || {
            let passing = cluster.consul().get("/health/service/web?passing").await?;
            ensure!(passing[1].is_object(), "{passing}");
            Ok(passing)
        })
        .await?;

        for node in &cluster.nodes {
            for (index, host) in ["one.test", "two.test"].into_iter().enumerate() {
                let service = &instances[index]["Service"];
                let address = service["Address"].as_str().unwrap_or_default();
                let url = format!("http://{address}:{}", service["Port"]);
                let routes = json!({"http": {
                    "routers": {"web": {"rule": format!("Host(`{host}`)"), "service": "web"}},
                    "services": {"web": {"loadBalancer": {"servers": [{"url": url}]}}},
                }});
                fs::write(&node.route_file, routes.to_string())?;
                eventually("it is served", async || node.serves(host, WEB_IMAGES[0]).await).await?;
            }
        }

        let node = &cluster.nodes[1];
        node.cut_off(Part::Traefik).await?;
        assert!(node.get("two.test", "/").await.is_err());
        node.reconnect(Part::Traefik).await?;
        node.serves("two.test", WEB_IMAGES[0]).await?;

        node.daemon(Part::Traefik).kill().await?;
        assert!(node.get("two.test", "/").await.is_err());
        node.daemon(Part::Traefik).start()?;
        eventually("it is back", async || node.serves("two.test", WEB_IMAGES[0]).await).await
    });
}

#[test]
fn nomad_and_consul_come_back_from_being_cut_off_stopped_and_killed() {
    lab::run(async |lab| {
        let cluster = lab.cluster(ClusterSpec::new("aws")).await?;
        let node = cluster.node();
        let parts =
            [(Part::Consul, cluster.consul(), "/acl/tokens"), (Part::Nomad, node.nomad(), "/jobs")];
        for (part, api, path) in parts {
            let answers = async || api.get(path).await;
            node.cut_off(part).await?;
            assert!(answers().await.is_err());
            node.reconnect(part).await?;
            eventually("it answers once reconnected", answers).await?;

            node.daemon(part).restart().await?;
            eventually("it answers once restarted", answers).await?;

            node.daemon(part).kill().await?;
            assert!(answers().await.is_err());
            node.daemon(part).start()?;
            eventually("it answers once started", answers).await?;
        }
        Ok(())
    });
}

#[test]
fn a_lab_and_its_nodes_see_none_of_the_machines_state_or_variables() {
    lab::run(async |lab| {
        // Cargo and nextest set this for every test.
        assert_eq!(env::var_os("CARGO_PKG_NAME"), None);
        assert!(Path::new(&env::var("HOME")?).starts_with(lab.dir()));

        let cluster = lab.cluster(ClusterSpec::new("aws")).await?;
        let stat = lab::programs::command(&lab::programs::find("stat")?);
        for mut stat in [stat, cluster.node().command("stat")?] {
            stat.args(["--file-system", "--format=%T", "/var/lib"]);
            assert_eq!(Finished::run(&mut stat).await?.success()?, "tmpfs\n");
        }
        Ok(())
    });
}

#[test]
fn a_lone_nomad_server_validates_jobs() {
    lab::run(async |lab| {
        let nomad = lab.nomad_server().await?.api;
        let mut job = web_job(1);
        assert_eq!(nomad.post("/validate/job", &job).await?["Error"], "");
        job["Job"]["TaskGroups"][0]["Tasks"][0]["Name"] = json!("alloc");
        assert_ne!(nomad.post("/validate/job", &job).await?["Error"], "");
        Ok(())
    });
}
