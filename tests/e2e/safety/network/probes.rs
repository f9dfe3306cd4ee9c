//! A probe may be redirected only to what its tenant could call anyway.

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{self as lab, BUSYBOX_IMAGE, Backend, Cluster, ClusterSpec, eventually};
use serde_json::json;

use super::{ACME, GLOBEX, PRIVATE, PRIVATE_PORT, create_tenants, serve_on_loopback, shell, shop};
use crate::acme::App;
use crate::isolation::workloads::Workload;

/// `/login` is a page. `/cgi-bin/probe` and `/cgi-bin/hop` redirect to what `/www/probe` and
/// `/www/hop` say.
const SERVE: &str = r"mkdir -p /www/cgi-bin && cd /www && echo own page >login && echo /login >probe
printf '#!/bin/sh\necho Status: 302 Found\necho Location: `cat /www/probe`\necho\n' >cgi-bin/probe
sed s,/probe,/hop, cgi-bin/probe >cgi-bin/hop && chmod +x cgi-bin/* && exec httpd -f -p 8080";

const RESET: &str = "connection reset";

#[test]
fn a_probes_redirect_reaches_its_own_pages_and_nothing_of_the_nodes_or_another_tenants() {
    lab::run(async |lab| {
        let (hub, [aws]) = lab.fleet([ClusterSpec::new("aws")]).await?;
        let (node, outside) = (aws.node(), Backend::start("outside").await?);
        serve_on_loopback(node).await?;
        create_tenants(&hub).await?;
        // A tenant that sets this header itself cannot pass its probe off as another tenant's.
        let headers = json!([{"name": "nomadpaas-probe", "value": GLOBEX.namespace()}]);
        let probe = json!({"path": "/cgi-bin/probe", "port": 8080, "httpHeaders": headers});
        let web = json!([{"name": "web", "type": "webservice", "properties": {
            "image": BUSYBOX_IMAGE, "cmd": ["sh", "-c", SERVE], "port": 8080,
            "readinessProbe": {"httpGet": probe, "periodSeconds": 1, "failureThreshold": 1},
        }}]);
        tokio::try_join!(
            ACME.deploy(&hub, "shop", web),
            GLOBEX.deploy(&hub, "shop", shop(GLOBEX))
        )?;
        let acme = Workload::find(&aws, node, &ACME.namespace(), "shop--web").await?;
        let globex = Workload::find(&aws, node, &GLOBEX.namespace(), "shop--web").await?;

        // The firewall rules keep working with the agent down.
        node.agent.kill().await?;
        let loopback = format!("http://127.0.0.1:{PRIVATE_PORT}/");
        acme.exec(&format!("echo {loopback} >/www/hop")).await?;
        let allowed =
            [("/login".into(), "own page"), (format!("http://{}/", outside.address), "outside")];
        let forbidden = [
            loopback.clone(),
            "/cgi-bin/hop".to_owned(),
            format!("http://{}/v1/status/leader", aws.consul().address),
            format!("http://{}/", globex.host_port()?),
            format!("http://{}/", globex.address()?),
            // With a URL this long, Consul sends the header in a later packet.
            format!("http://{}/v1/status/leader?{}", aws.consul().address, "x".repeat(5000)),
        ];
        for (target, (page, answer)) in forbidden.iter().zip(allowed.iter().cycle()) {
            for (target, expected) in [(target, RESET), (page, answer)] {
                acme.exec(&format!("echo '{target}' >/www/probe")).await?;
                await_output(&aws, "readiness of web", expected)
                    .await
                    .with_context(|| format!("{target:.60}"))?;
            }
        }

        // Someone else's check follows a redirect on the loopback as ever.
        let check = json!({"Name": "theirs", "HTTP": format!("{loopback}sub"), "Interval": "1s"});
        aws.consul().put("/agent/check/register", &check).await?;
        await_output(&aws, "theirs", PRIVATE).await?;

        // A new replica, which the firewall rules do not list yet, still passes its probe.
        let id = App::new("shop", &[]).footprint(&aws).await?["allocations"][0].take();
        let id = id.as_str().context("it has no allocation")?;
        acme.exec(&format!("echo {loopback} >/www/probe")).await?;
        await_output(&aws, "readiness of web", RESET).await?;
        aws.nomad().post(&format!("/allocation/{id}/stop"), &json!({})).await?;
        await_output(&aws, "readiness of web", "own page").await?;

        node.agent.configure("firewall.enabled = false")?;
        node.agent.start()?;
        let are_gone = async || shell(node, "! (iptables -S; ip6tables -S) | grep NOMADPAAS").await;
        eventually("the rules go with the firewall", are_gone).await.map(drop)
    });
}

async fn await_output(aws: &Cluster, check: &str, expected: &str) -> Result<()> {
    eventually(&format!("the check {check:?} says {expected:?}"), async || {
        let all = aws.consul().get("/agent/checks").await?;
        let all = all.as_object().into_iter().flat_map(|it| it.values());
        let outputs: Vec<_> =
            all.filter(|it| it["Name"] == check).map(|it| &it["Output"]).collect();
        ensure!(outputs.iter().any(|it| it.to_string().contains(expected)), "{outputs:?}");
        Ok(())
    })
    .await
}
