//! Times three ways for a change in Consul to reach Traefik. These contenders run one at a time.

use std::fs;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use nomadpaas_lab::{Api, Node, Part, Registration, Reply, catalog_reads, eventually};
use reqwest::Client;
use tokio::time::{Instant, sleep};

/// The contenders take turns this many times, so that a noisy minute costs them alike.
const ROUNDS: usize = 3;
const CYCLES_PER_ROUND: usize = 2;

/// Often enough to time 10 ms, seldom enough to leave the cores to the contenders.
const POLL: Duration = Duration::from_millis(1);

/// Time for the work that a change set off to end before the next.
const REST: Duration = Duration::from_millis(400);

/// One comparison. It changes a service's only instance, and requests the service's host until the
/// answer shows the change.
pub struct Race<'a> {
    pub node: &'a Node,
    pub consul: &'a Api,
    pub host: String,
    pub instance: Registration,
    pub visitor: Client,
}

#[derive(Clone, Copy)]
enum Change {
    Goes,
    Comes,
    Fails,
    Recovers,
}

impl Change {
    const CYCLE: [Self; 4] = [Self::Goes, Self::Comes, Self::Fails, Self::Recovers];

    /// Whether the service can answer afterwards.
    fn serves(self) -> bool {
        matches!(self, Self::Comes | Self::Recovers)
    }
}

/// Times by the kind of change.
#[derive(Default)]
struct Times([Vec<Duration>; 4]);

impl Times {
    fn median(&self, changes: &[Change]) -> f64 {
        let mut times: Vec<_> =
            changes.iter().flat_map(|change| &self.0[*change as usize]).collect();
        times.sort();
        times[times.len() / 2].as_secs_f64() * 1000.0
    }
}

impl Race<'_> {
    pub async fn run(&self) -> Result<()> {
        let (node, traefik) = (self.node, self.node.daemon(Part::Traefik));
        let [mut agent, mut rename, mut provider] = <[Times; 3]>::default();
        let (mut memory, mut agent_reads, mut provider_reads) = (0, 0, 0);
        let stock = node.catalog_traefik().await?;
        stock.daemon.stop().await?;
        for round in 0..ROUNDS {
            traefik.start()?;
            self.time(node.web(), &mut agent, async |change| self.make(change).await).await?;
            memory = memory.max(node.agent.peak_resident_kib()?);
            let files = self.files().await?;
            if round == 0 {
                agent_reads = self.reads(node.web()).await?;
            }
            node.agent.stop().await?;

            self.time(node.web(), &mut rename, async |change| self.rename(&files[change as usize]))
                .await?;
            traefik.stop().await?;

            stock.start().await?;
            self.time(stock.web, &mut provider, async |change| self.make(change).await).await?;
            if round == 0 {
                provider_reads = self.reads(stock.web).await?;
            }
            stock.daemon.stop().await?;
            node.agent.start()?;
        }

        println!("  median ms            agent   rename provider   provider/agent  agent/rename");
        let rows = [
            ("instance goes", &[Change::Goes][..]),
            ("instance comes", &[Change::Comes]),
            ("health changes", &[Change::Fails, Change::Recovers]),
            ("all", &Change::CYCLE),
        ];
        for (name, changes) in rows {
            let [agent, rename, provider] =
                [&agent, &rename, &provider].map(|times| times.median(changes));
            println!(
                "  {name:<17}{agent:>9.1}{rename:>9.1}{provider:>9.1}{:>17.2}{:>14.2}",
                provider / agent,
                agent / rename
            );
        }
        println!(
            "  most Consul reads within 1.5 s of a change: agent {agent_reads}, provider {provider_reads}"
        );
        print_memory(memory);
        Ok(())
    }

    /// Makes the same changes with no proxy, for the agent's memory alone.
    pub async fn churn(&self) -> Result<()> {
        for _ in 0..CYCLES_PER_ROUND {
            self.files().await?;
        }
        print_memory(self.node.agent.peak_resident_kib()?);
        Ok(())
    }

    /// From just before a change is made to the first answer that shows it.
    async fn time(
        &self,
        proxy: SocketAddr,
        times: &mut Times,
        make: impl AsyncFn(Change) -> Result<Instant>,
    ) -> Result<()> {
        eventually("the proxy serves", async || self.ask(proxy).await?.success()).await?;
        sleep(REST * 2).await;
        // A Traefik that has just started is slow to reload at first, so its first two do not count.
        for change in [Change::Goes, Change::Comes] {
            make(change).await?;
            self.await_answer(proxy, change).await?;
            sleep(REST * 4).await;
        }
        for change in Change::CYCLE.repeat(CYCLES_PER_ROUND) {
            let start = make(change).await?;
            self.await_answer(proxy, change).await?;
            let took = start.elapsed();
            times.0[change as usize].push(took);
            // The provider often reads the catalog a second time after its first correct answer.
            sleep(REST.max(took * 3 / 2)).await;
        }
        Ok(())
    }

    async fn await_answer(&self, proxy: SocketAddr, change: Change) -> Result<()> {
        let start = Instant::now();
        while (self.ask(proxy).await?.status == 200) != change.serves() {
            ensure!(start.elapsed() < Duration::from_mins(1), "the change never showed");
            sleep(POLL).await;
        }
        Ok(())
    }

    async fn ask(&self, proxy: SocketAddr) -> Result<Reply> {
        Reply::to(self.visitor.get(format!("http://{proxy}/")).header("host", &self.host)).await
    }

    /// Returns when the change was made.
    async fn make(&self, change: Change) -> Result<Instant> {
        let instance = &self.instance;
        let (path, body) = match change {
            Change::Goes => ("/catalog/deregister", instance.deregister()),
            Change::Fails => (
                "/catalog/register",
                Registration { status: "critical", ..instance.clone() }.register(),
            ),
            Change::Comes | Change::Recovers => ("/catalog/register", instance.register()),
        };
        let start = Instant::now();
        self.consul.put(path, &body).await.map(|_| start)
    }

    /// What the agent writes after each change.
    async fn files(&self) -> Result<Vec<Vec<u8>>> {
        let mut files = vec![fs::read(&self.node.route_file)?];
        for change in Change::CYCLE {
            self.make(change).await?;
            let changed = eventually("the file changes", async || {
                let file = fs::read(&self.node.route_file)?;
                ensure!(Some(&file) != files.last(), "it is the same");
                Ok(file)
            });
            files.push(changed.await?);
        }
        Ok(files.split_off(1))
    }

    fn rename(&self, content: &[u8]) -> Result<Instant> {
        let staged = self.node.route_file.with_file_name(".nomadpaas/bare");
        fs::write(&staged, content)?;
        let start = Instant::now();
        fs::rename(staged, &self.node.route_file)?;
        Ok(start)
    }

    async fn reads(&self, proxy: SocketAddr) -> Result<usize> {
        let mut most = 0;
        sleep(REST * 5).await;
        for change in Change::CYCLE {
            let reads = catalog_reads(self.consul, async {
                self.make(change).await?;
                self.await_answer(proxy, change).await
            });
            most = most.max(reads.await?.len());
        }
        Ok(most)
    }
}

fn print_memory(kib: u32) {
    println!("  agent's peak resident memory: {:.1} MiB", f64::from(kib) / 1024.0);
}
