//! Sessions from another machine, through the API.

use std::io::Read;

use pinch_tests::api::Site;
use pinch_tests::{Relay, binary};

use super::*;

#[test]
fn a_session_outlives_the_cut_of_a_laptops_own_connection() {
    let users = json!({"external_auth": {"sharedsecret": {"ann": ["allow:shell"]}}});
    let mut site = Site::start(usual(), json!({}), users);
    let (wifi, input) = (Relay::to(site.port), noise(7, 6 << 20));
    let mut command = Command::new(binary("pinch-shell"));
    command.args(["-q", "pi", "cat"]).env("PINCH_URL", format!("http://127.0.0.1:{}", wifi.port));
    command.env("PINCH_TOKEN", site.log_in("ann"));
    wifi.cut_after_down(1 << 20);
    let mut client = piped(command);
    let (mut stdin, mut stdout) = (client.stdin.take().unwrap(), client.stdout.take().unwrap());
    std::thread::scope(|scope| {
        let (input, mut output) = (&input, Vec::new());
        scope.spawn(move || stdin.write_all(input));
        (&mut stdout).take(3 << 20).read_to_end(&mut output).unwrap();
        site.fleet.start_master();
        stdout.read_to_end(&mut output).unwrap();
        let ended = client.wait_with_output().unwrap();
        assert!(output == *input && ended.status.success(), "{ended:?}");
    });
    assert_eq!(wifi.cuts(), 1);
    wait_until_nothing_is_left(&mut site.fleet);
}
