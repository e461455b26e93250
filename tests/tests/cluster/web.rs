//! The API through any master.

use pinch_tests::{PATIENCE, Work, binary};
use rustix::process::Signal;

use super::*;

fn with_logins(masters: usize) -> Option<Cluster> {
    let config = json!({
        "netapi_enable_clients": ["local", "runner", "wheel"],
        "sharedsecret": "sesame",
        "external_auth": {"sharedsecret": {"admin": [".*", "@runner", "@wheel"]}},
    });
    Cluster::start(masters, LONG_LEASE, config)
}

impl Cluster {
    fn url(&self, at: usize) -> String {
        format!("http://127.0.0.1:{}", self.masters[at].api_port)
    }

    /// A POST if there is a body.
    fn http(&self, at: usize, path: &str, token: &str, body: Option<Json>) -> (u16, String) {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let (agent, url) =
            (config.timeout_global(Some(PATIENCE)).build().new_agent(), self.url(at) + path);
        let sent = match body {
            Some(body) => {
                let request = agent.post(url).header("X-Auth-Token", token);
                request.content_type("application/json").send(body.to_string())
            }
            None => agent.get(url).header("X-Auth-Token", token).call(),
        };
        let mut response = sent.unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    fn log_in(&self, at: usize) -> String {
        let login = json!({"username": "admin", "password": "sesame", "eauth": "sharedsecret"});
        let answer: Json = self.http(at, "/login", "", Some(login)).1.parse().unwrap();
        answer["return"][0]["token"].as_str().unwrap().into()
    }
}

#[test]
fn a_session_serves_on_every_master_outlives_an_election_and_is_revoked_on_all() {
    let Some(mut cluster) = with_logins(3) else { return };
    let route = cluster.url(1).replace("http", "ws");
    cluster.fleet.add_agent("pi", json!({"master": route}));
    cluster.wait_up(0, "pi");
    assert_eq!(cluster.status(0, 1)["agents"], 1);
    let token = cluster.log_in(1);
    let ping = |cluster: &Cluster, at| {
        let call = json!([{"client": "local", "tgt": "*", "fun": "test.ping"}]);
        cluster.http(at, "/", &token, Some(call))
    };
    let pinged = (200, r#"{"return": [{"pi": true}]}"#.to_owned());
    (0..3).for_each(|at| assert_eq!(ping(&cluster, at), pinged));
    let (_, metrics) = cluster.http(2, "/metrics", &token, None);
    assert!(
        metrics.contains(&format!("pinch_master_agents{{master=\"{}\"}} 1", cluster.name(1))),
        "{metrics}"
    );

    cluster.process(0).end_with(Signal::TERM);
    (1..3).for_each(|at| assert_eq!(ping(&cluster, at), pinged));
    assert_eq!(cluster.links("pi"), 1);
    cluster.runner(2, &["auth.revoke_sessions", "admin"]);
    (1..3).for_each(|at| assert_eq!(ping(&cluster, at).0, 401));
}

#[test]
fn health_and_readiness_are_each_masters_own() {
    let Some(cluster) = with_logins(2) else { return };
    let get = |at, path| cluster.http(at, path, "", None);
    assert_eq!(get(1, "/readyz").0, 200);
    cluster.runner(0, &["cluster.drain", &cluster.name(1)]);
    wait_until("it to be unready", || {
        get(1, "/readyz") == (503, "not ready: this master is drained\n".into())
    });
    cluster.runner(0, &["cluster.undrain", &cluster.name(1)]);
    wait_until("it to be ready", || get(1, "/readyz").0 == 200);
    cluster.masters[0].door.block(true);
    wait_until("it to be unready", || get(1, "/readyz").1.contains("no coordinator"));
    assert_eq!([get(1, "/healthz").0, get(0, "/readyz").0], [200, 200]);
}

#[test]
fn a_laptops_command_takes_its_job_up_again_after_an_election() {
    let Some(mut cluster) = with_logins(2) else { return };
    cluster.add_agent("pi", &[1]);
    let (work, mut command) = (Work::gated(&cluster.fleet), Command::new(binary("pinch")));
    command.args(["--out=json", "pi", "cmd.run", &work.command]);
    command.env("PINCH_URL", cluster.url(1)).env("PINCH_TOKEN", cluster.log_in(0));
    let mut watch = Process::start(command, &cluster.fleet.scratch_path("laptop"));
    work.wait_started(1);
    cluster.process(0).end_with(Signal::TERM);
    work.release();
    assert_eq!(watch.wait().expect(0, &[]).json(), json!({"pi": "done"}));
    assert_eq!(work.started(), ["pi"]);
}

#[test]
fn the_consoles_administrator_and_port_pass_to_the_next_coordinator() {
    let Some(mut cluster) = Cluster::start(2, LONG_LEASE, json!({"rest_cherrypy": {}})) else {
        return;
    };
    let port = cluster.masters[0].api_port;
    let made = cluster.runner(1, &["console.setup", &format!("port={port}")]);
    cluster.process(0).end_with(Signal::TERM);
    assert_eq!(cluster.runner(1, &["console.list_admins"]), json!(["admin"]));
    wait_until("the console's port", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    let browser = ureq::Agent::config_builder().max_redirects(0).proxy(None).build().new_agent();
    let form = [("username", "admin"), ("password", made["password"].as_str().unwrap())];
    let reply = browser.post(cluster.url(0) + "/console/sign-in").send_form(form).unwrap();
    let token = reply.headers()["set-cookie"].to_str().unwrap().split([';', '=']).nth(1).unwrap();
    assert!(cluster.http(0, "/console/", token, None).1.contains("No devices yet"));
}
