//! An app of three replicas that take 5 s to start, and the changes that its team makes.

use anyhow::{Context, Result, ensure};
use nomadpaas_lab::{
    Backend, Cluster, ClusterSpec, Hub, Lab, Part, Registration, StandIn, WEB_IMAGES, eventually,
    within,
};
use serde_json::{Value, json};

use super::PER_CHANGE;
use crate::acme::{self, NAMESPACE, items};
use crate::{resources, writer};

pub const HOST: &str = "shop.acme.example";

/// It answers with the secret's value, and cannot start on the value `bad`.
const SCRIPT: &str =
    r#"trap 'exit 0' TERM; test "$BODY" != bad || exit 1; sleep 5 & wait; exec serve"#;

#[derive(Debug, Clone, Copy)]
pub enum Change {
    Rename,
    RenameToOneThatCrashes,
    NewSecret,
    BadSecret,
    DropSecretInUse,
    ResizeClaim,
    MoveHostToOtherApp,
    RenameWhileWriterIsCutOff,
    MoveToClusterThatCannotStartIt,
    MoveByLabel,
    MoveBySelector,
}

impl Change {
    pub const ALL: [Self; 11] = [
        Self::Rename,
        Self::RenameToOneThatCrashes,
        Self::NewSecret,
        Self::BadSecret,
        Self::DropSecretInUse,
        Self::ResizeClaim,
        Self::MoveHostToOtherApp,
        Self::RenameWhileWriterIsCutOff,
        Self::MoveToClusterThatCannotStartIt,
        Self::MoveByLabel,
        Self::MoveBySelector,
    ];

    /// Whether the next change may start before this one has settled. The other changes check their
    /// own intermediate states.
    pub fn may_be_interrupted(self) -> bool {
        matches!(
            self,
            Self::Rename
                | Self::NewSecret
                | Self::MoveHostToOtherApp
                | Self::MoveByLabel
                | Self::MoveBySelector
        )
    }
}

pub struct Scene {
    hub: Hub,
    /// The first has two nodes.
    pub clusters: [Cluster; 2],
    legacy: Backend,
}

impl Scene {
    /// The host starts out on a service that the platform does not manage.
    pub async fn new(lab: &Lab) -> Result<Self> {
        let (hub, clusters) =
            lab.fleet([ClusterSpec::new("aws").nodes(2), ClusterSpec::new("gcp")]).await?;
        let legacy = Backend::start("legacy").await?;
        let mut service = Registration::new("legacy", legacy.address).register();
        service["Service"]["Meta"] = json!({"domain": HOST});
        clusters[0].consul().put("/catalog/register", &service).await?;
        for node in &clusters[0].nodes {
            eventually("the old service is routed", async || node.get(HOST, "/").await?.success())
                .await?;
        }
        Ok(Self { hub, clusters, legacy })
    }
}

/// How the app's file names its cluster.
#[derive(Clone, Copy, PartialEq)]
enum PlacedBy {
    Name,
    /// A selector for `tier=live`, which passes from one cluster to the other.
    Tier,
    /// A selector for the label `site`, which always has the cluster's name.
    Site,
}

/// What the team has asked for.
pub struct Shop<'a> {
    scene: &'a Scene,
    /// Of the two apps, the one that has the host.
    app: &'static str,
    component: u32,
    script: &'static str,
    secret: u32,
    cluster: usize,
    placed_by: PlacedBy,
    /// The size of the claim that the app is bound to. A claim ties it to its cluster.
    claim_mb: Option<u32>,
}

impl<'a> Shop<'a> {
    pub fn new(scene: &'a Scene) -> Self {
        Self {
            scene,
            app: "shop",
            component: 1,
            script: SCRIPT,
            secret: 1,
            cluster: 0,
            placed_by: PlacedBy::Name,
            claim_mb: None,
        }
    }

    /// Creates a tenant with default settings on the unmanaged service's domain, and moves that
    /// service's host to the app.
    pub async fn move_in(&mut self) -> Result<()> {
        self.cli("tenant create acme --domain acme.example").await?;
        acme::await_provisioned(&self.scene.hub).await?;
        self.cli("secret set site body=value-1 user=shop --tenant acme").await?;
        self.scene.hub.write("app.yaml", &self.document().to_string())?;
        let warns = async |command: &str| {
            let said = self.cli(&format!("{command} -f app.yaml --tenant acme")).await?;
            ensure!(said.contains("from the unmanaged service \"legacy\""), "{said}");
            Ok(())
        };
        eventually("the hub knows of the old service", async || warns("plan").await).await?;
        warns("deploy").await?;
        self.settle().await?;
        // Remove the unmanaged service. Otherwise it would answer in the app's place, and hide a
        // missing route.
        let legacy = Registration::new("legacy", self.scene.legacy.address).deregister();
        self.scene.clusters[0].consul().put("/catalog/deregister", &legacy).await.map(drop)
    }

    pub async fn make(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Rename => {
                self.component += 1;
                self.deploy().await.map(drop)
            }
            Change::RenameToOneThatCrashes => {
                self.settle().await?;
                Self { component: self.component + 100, script: "exit 1", ..*self }
                    .deploy()
                    .await?;
                self.await_app(|app| app["phase"] == "rolledBack").await?;
                self.deploy().await.map(drop)
            }
            Change::NewSecret => {
                self.secret += 1;
                self.set_secret(&self.body()).await?;
                let app = self.scene.hub.api.get(&self.path()).await?;
                ensure!(
                    app["phase"] != "healthy",
                    "`wait` would end before the value is in: {app}"
                );
                Ok(())
            }
            Change::BadSecret => {
                self.settle().await?;
                self.set_secret("bad").await?;
                self.await_app(|app| app["phase"] == "rolledBack").await?;
                self.set_secret(&self.body()).await
            }
            Change::DropSecretInUse => {
                self.refused("secret unset site user --tenant acme").await?;
                self.refused("secret delete site --tenant acme").await
            }
            Change::ResizeClaim => self.resize_claim().await,
            Change::MoveHostToOtherApp => self.move_host().await,
            Change::RenameWhileWriterIsCutOff => self.rename_with_writer_cut_off().await,
            Change::MoveToClusterThatCannotStartIt => self.move_by_deploy().await,
            Change::MoveByLabel => self.move_by_label().await,
            Change::MoveBySelector => self.move_by_selector().await,
        }
    }

    /// Waits until exactly what was asked for runs, and the app says so.
    pub async fn settle(&self) -> Result<()> {
        let (here, job) =
            (&self.scene.clusters[self.cluster], format!("{}--{}", self.app, self.name()));
        within(PER_CHANGE, "the app has settled", async || {
            let app = self.scene.hub.api.get(&self.path()).await?;
            ensure!(app["phase"] == "healthy" && app["clusterCount"] == 1, "{app}");
            ensure!(items(&app["clusters"][0]["endpoints"]).count() == 3, "{app}");
            for cluster in &self.scene.clusters {
                let running = self.running(cluster).await?;
                let wanted = if cluster.name == here.name { vec![job.clone(); 3] } else { vec![] };
                ensure!(running == wanted, "{} runs {running:?}", cluster.name);
            }
            let service = format!("/catalog/service/acme--default--{job}");
            let listed = here.consul().get(&service).await?;
            ensure!(items(&listed).count() == 3, "the catalog has {listed}");
            for node in here.nodes.iter().cycle().take(3 * here.nodes.len()) {
                node.serves(HOST, &self.body()).await?;
            }
            Ok(())
        })
        .await
    }

    async fn resize_claim(&mut self) -> Result<()> {
        let (hub, cluster) = (&self.scene.hub, &self.scene.clusters[self.cluster]);
        let claim = async |mb| {
            let spec =
                json!({"class": "redis", "parameters": {"memoryMb": mb}, "cluster": cluster.name});
            resources::claim(hub, &self.claim_name(), spec).await?;
            resources::await_ready(hub, &self.claim_name()).await
        };
        let mb = self.claim_mb.unwrap_or(64);
        if self.claim_mb.is_none() {
            for node in &cluster.nodes {
                node.import(StandIn::Redis).await?;
            }
            claim(mb).await?;
            // Under a new name all three replicas start together, which is quicker than rolling.
            let bound = Self { claim_mb: Some(mb), component: self.component + 1, ..*self };
            bound.deploy().await?;
            bound.settle().await?;
        }
        let before = self.allocations(cluster).await?;
        claim(mb + 16).await?;
        within(PER_CHANGE, "every replica has the claim's new address", async || {
            let now = self.allocations(cluster).await?;
            ensure!(now.iter().all(|it| !before.contains(it)), "{now:?}");
            Ok(())
        })
        .await?;
        self.component += u32::from(self.claim_mb.replace(mb + 16).is_none());
        Ok(())
    }

    /// The app that gives the host up stays, with a worker in place of its site.
    async fn move_host(&mut self) -> Result<()> {
        // The hub refuses to move a host while an old copy of its app still serves it.
        self.await_app(|app| app["clusterCount"] == 1).await?;
        let mut giver = self.document();
        giver["spec"]["components"] = json!([{
            "name": "idle",
            "type": "worker",
            "properties": {"image": WEB_IMAGES[0], "cpu": "20m", "memory": "16Mi"},
            "targetClusters": [self.scene.clusters[self.cluster].name],
        }]);
        giver["spec"]["policies"] = json!([]);
        let hub = &self.scene.hub;
        hub.write(&format!("apps/{}.yaml", self.app), &giver.to_string())?;
        self.app = if self.app == "shop" { "store" } else { "shop" };
        hub.write(&format!("apps/{}.yaml", self.app), &self.document().to_string())?;
        self.cli("deploy -f apps --tenant acme").await.map(drop)
    }

    async fn rename_with_writer_cut_off(&mut self) -> Result<()> {
        let (writer, _) = writer::roles(&self.scene.hub, &self.scene.clusters[0]).await?;
        writer.cut_off(Part::Agent).await?;
        self.component += 1;
        self.deploy().await?;
        self.settle().await?;
        writer.reconnect(Part::Agent).await
    }

    async fn move_by_deploy(&mut self) -> Result<()> {
        let next = &self.scene.clusters[1 - self.cluster];
        set_eligibility(next, "ineligible").await?;
        self.change_cluster(PlacedBy::Name);
        self.deploy().await?;
        self.await_app(|app| app.to_string().contains("cannot be placed")).await?;
        set_eligibility(next, "eligible").await
    }

    async fn move_by_label(&mut self) -> Result<()> {
        let [from, to] = [self.cluster, 1 - self.cluster].map(|it| &self.scene.clusters[it].name);
        let label = async |cluster: &str, tier: &str| {
            self.cli(&format!("cluster label {cluster} tier={tier}")).await
        };
        if self.placed_by != PlacedBy::Tier || self.claim_mb.is_some() {
            label(from, "live").await?;
            label(to, "spare").await?;
            Self { placed_by: PlacedBy::Tier, claim_mb: None, ..*self }.deploy().await?;
        }
        self.refused(&format!("cluster label {from} tier=spare")).await?;
        label(to, "live").await?;
        let said = label(from, "spare").await?;
        ensure!(said.contains(self.app), "{said}");
        self.change_cluster(PlacedBy::Tier);
        Ok(())
    }

    async fn move_by_selector(&mut self) -> Result<()> {
        for Cluster { name, .. } in &self.scene.clusters {
            self.cli(&format!("cluster label {name} site={name}")).await?;
        }
        Self { placed_by: PlacedBy::Site, claim_mb: None, ..*self }.deploy().await?;
        self.change_cluster(PlacedBy::Site);
        self.deploy().await.map(drop)
    }

    fn change_cluster(&mut self, placed_by: PlacedBy) {
        (self.cluster, self.placed_by, self.claim_mb) = (1 - self.cluster, placed_by, None);
    }

    fn document(&self) -> Value {
        let mut traits = vec![
            json!({"type": "scaler", "properties": {"replicas": 3}}),
            json!({"type": "ingress", "properties": {"host": HOST}}),
            json!({"type": "vault-secret", "properties": {"path": "site", "env": {"BODY": "body", "USER": "user"}}}),
        ];
        let binding = json!({"resource": self.claim_name(), "env": {"REDIS_URL": "url"}});
        traits.extend(self.claim_mb.map(|_| json!({"type": "binding", "properties": binding})));
        let mut web = json!({
            "name": self.name(),
            "type": "webservice",
            "properties": {
                "image": WEB_IMAGES[0],
                "port": 8080,
                "cmd": ["sh", "-c", self.script],
                "cpu": "20m",
                "memory": "32Mi",
            },
            "traits": traits,
        });
        let cluster = &self.scene.clusters[self.cluster].name;
        let selector = match self.placed_by {
            PlacedBy::Tier => json!({"tier": "live"}),
            PlacedBy::Site => json!({"site": cluster}),
            PlacedBy::Name => {
                web["targetClusters"] = json!([cluster]);
                return acme::application(self.app, &json!([web]));
            }
        };
        let mut document = acme::application(self.app, &json!([web]));
        let live = json!({"clusterLabelSelector": selector});
        document["spec"]["policies"] =
            json!([{"name": "live", "type": "topology", "properties": live}]);
        document
    }

    fn name(&self) -> String {
        format!("web{}", self.component)
    }

    fn claim_name(&self) -> String {
        format!("cache-{}", self.scene.clusters[self.cluster].name)
    }

    fn body(&self) -> String {
        format!("value-{}", self.secret)
    }

    fn path(&self) -> String {
        format!("/tenants/acme/apps/{}", self.app)
    }

    async fn deploy(&self) -> Result<String> {
        self.scene.hub.write("app.yaml", &self.document().to_string())?;
        self.cli("deploy -f app.yaml --tenant acme").await
    }

    /// The app also reads the key `user`, which has to survive this.
    async fn set_secret(&self, body: &str) -> Result<()> {
        self.cli(&format!("secret set site body={body} --tenant acme")).await.map(drop)
    }

    /// Returns all that the command printed.
    async fn cli(&self, command: &str) -> Result<String> {
        let finished = self.scene.hub.cli(command.split(' ')).await?;
        let stderr = finished.stderr.clone();
        Ok(finished.success()? + &stderr)
    }

    async fn refused(&self, command: &str) -> Result<()> {
        let finished = self.scene.hub.cli(command.split(' ')).await?;
        ensure!(finished.code != Some(0) && finished.stderr.contains(self.app), "{finished:?}");
        Ok(())
    }

    async fn await_app(&self, condition: impl Fn(&Value) -> bool) -> Result<()> {
        acme::await_app(&self.scene.hub, self.app, condition).await.map(drop)
    }

    /// The job of each of the site's replicas that has yet to end, under either app.
    async fn running(&self, cluster: &Cluster) -> Result<Vec<String>> {
        Ok(self.allocations(cluster).await?.into_iter().map(|(job, _)| job).collect())
    }

    /// Those replicas, each as its job and its ID.
    async fn allocations(&self, cluster: &Cluster) -> Result<Vec<(String, String)>> {
        let all = cluster.nomad().get(&format!("/allocations?namespace={NAMESPACE}")).await?;
        let live = items(&all)
            .filter(|it| it["ClientStatus"] == "running" || it["ClientStatus"] == "pending");
        let text = |it: &Value| it.as_str().unwrap_or_default().to_owned();
        let live = live.map(|it| (text(&it["JobID"]), text(&it["ID"])));
        Ok(live.filter(|(job, _)| job.contains("--web")).collect())
    }
}

async fn set_eligibility(cluster: &Cluster, eligibility: &str) -> Result<()> {
    for node in items(&cluster.nomad().get("/nodes").await?) {
        let id = node["ID"].as_str().context("a node has an ID")?;
        let body = json!({"Eligibility": eligibility});
        cluster.nomad().post(&format!("/node/{id}/eligibility"), &body).await?;
    }
    Ok(())
}
