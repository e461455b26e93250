//! Downloads and queries, with each of the programs that a device may have.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use pinch_files::hash::Algorithm;
use pinch_runtime::process::{set_variable, which};
use pinch_runtime::{Args, args};
use pinch_value::{Value, map};

use crate::Device;

const PROGRAMS: [&str; 3] = ["curl", "wget", "busybox"];

/// A device with only this program, which notes its arguments in `bin/seen`.
fn device_with(program: &str) -> Option<Device> {
    let device = Some(Device::new()).filter(|it| it.has(program))?;
    let real = which(&device.cx, program)?;
    let (name, applet) = if program == "busybox" { ("wget", "wget") } else { (program, "") };
    let script = format!(
        "#!/bin/sh\necho \"$@\" >>\"${{0%/*}}/seen\"\nexec {} {applet} \"$@\"\n",
        real.display()
    );
    device.write("script", script);
    // A program that this process had open for writing could be busy in another test's child.
    device.sh(&format!("mkdir bin; : >bin/seen; cp script bin/{name}; chmod +x bin/{name}"));
    isolate(&device, &device);
    Some(device)
}

fn isolate(device: &Device, programs_of: &Device) {
    set_variable(&device.cx, "PATH", programs_of.path("bin").to_str());
    for name in ["http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"] {
        set_variable(&device.cx, name, None);
    }
}

/// Gives its address and the requests so far. `answer` has each request and its number from 1.
fn serve(answer: fn(&str, usize) -> (&'static str, String)) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, requests) = (listener.local_addr().unwrap(), Arc::new(Mutex::new(Vec::new())));
    let noted = requests.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (mut reader, mut request) = (BufReader::new(&stream), String::new());
            while reader.read_line(&mut request).unwrap() > 2 {}
            let length = request.lines().find_map(|it| it.strip_prefix("Content-Length: "));
            reader
                .take(length.map_or(0, |it| it.parse().unwrap()))
                .read_to_string(&mut request)
                .unwrap();
            noted.lock().unwrap().push(request.clone());
            let (head, body) = answer(&request, noted.lock().unwrap().len());
            let length = body.len();
            let _ = write!(
                stream,
                "HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
            );
        }
    });
    (address.to_string(), requests)
}

fn site(request: &str, _: usize) -> (&'static str, String) {
    match request.split([' ', '?']).nth(1).unwrap() {
        "/moved" => ("302 Found\r\nLocation: /file", String::new()),
        "/file" if request.contains("If-None-Match: \"v1\"") => ("304 Not Modified", String::new()),
        "/file" => ("200 OK\r\nETag: \"v1\"", "hello\n".into()),
        "/json" => ("200 OK\r\ncontent-type: application/json", "{\"up\": true}".into()),
        "/private" if request.contains("Basic cGk6c2VjcmV0") => ("200 OK", "hello\n".into()),
        "/private" => ("401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"x\"", String::new()),
        _ => ("404 Not Found", "no such page".into()),
    }
}

#[test]
fn each_program_downloads_and_none_shows_a_password() {
    let (address, _) = serve(site);
    for (program, device) in PROGRAMS.iter().filter_map(|it| Some((*it, device_with(it)?))) {
        let fetch = |url: String| {
            device.run("file.managed", args![&*device.path("got"), url; skip_verify = true])
        };
        assert!(
            fetch(format!("http://{address}/missing")).unwrap_err().contains("404"),
            "{program}"
        );
        fetch(format!("http://{address}/moved")).unwrap();
        assert_eq!(device.text("got"), "hello\n");
        let private = fetch(format!("http://pi:secret@{address}/private"));
        let login =
            args![format!("http://{address}/private"); username = "pi", password = "secret"];
        match (program, device.cx.call("http.query", login)) {
            ("busybox", asked) => {
                assert!(private.unwrap_err().contains("install curl") && asked.is_err())
            }
            (_, asked) => assert_eq!(
                (private.is_ok(), asked),
                (true, Ok(map! { "body" => "hello\n" }.into()))
            ),
        }
        let seen = device.text("bin/seen");
        assert!(
            !seen.contains("secret") && !seen.contains("cGk6c2VjcmV0") && !seen.contains("-T"),
            "{seen}"
        );
    }
}

#[test]
fn with_an_etag_a_later_job_does_not_fetch_the_file_again() {
    for device in PROGRAMS.into_iter().filter_map(device_with) {
        let (address, requests) = serve(site);
        let args = args![&*device.path("got"), format!("http://{address}/file"); use_etag = true];
        device.converge("file.managed", args.clone());
        let later = Device::new();
        std::fs::rename(device.path("cache"), later.path("cache")).unwrap();
        isolate(&later, &device);
        std::fs::remove_file(device.path("got")).unwrap();
        later.converge("file.managed", args);
        assert_eq!(device.text("got"), "hello\n");
        let requests = requests.lock().unwrap();
        assert!(requests.len() == 2 && requests[1].contains("If-None-Match"), "{requests:?}");
    }
}

#[test]
fn a_certificate_is_checked_or_the_contents_are_or_the_state_says_not_to() {
    let server = Device::new();
    if !server.has("openssl") {
        return;
    }
    server.write("file", "hello\n");
    server.sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert \
               -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1 2>/dev/null");
    let mut command = Command::new("timeout");
    command.args("300 openssl s_server -accept 127.0.0.1:0 -key key -cert cert -WWW".split(' '));
    command.current_dir(server.root.path()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let mut said = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let url =
        said.find_map(|it| Some(format!("https://{}/file", it.strip_prefix("ACCEPT ")?))).unwrap();
    let hash = Algorithm::named("sha256").unwrap().of_file(&server.path("file")).unwrap();
    for (program, device) in PROGRAMS.iter().filter_map(|it| Some((*it, device_with(it)?))) {
        let got = device.path("got");
        device.refuses("file.managed", args![&*got, &url; skip_verify = true], "certificate");
        if program == "busybox" {
            // Whether it can then talk to this server depends on its build.
            let _ = device.run("file.managed", args![&*got, &url, &hash]);
            assert!(device.text("bin/seen").contains(&url));
            continue;
        }
        device.converge("file.managed", args![&*got, &url; skip_verify = true, verify_ssl = false]);
        device.refuses("file.managed", args![&*got, &url; skip_verify = true], "certificate");
        let asked = device.cx.call("http.query", args![&url; ca_bundle = &*server.path("cert")]);
        assert_eq!(asked, Ok(map! { "body" => "hello\n" }.into()));
    }
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&child),
        rustix::process::Signal::TERM,
    )
    .unwrap();
    child.wait().unwrap();
}

#[test]
fn a_query_returns_what_salts_does() {
    for device in PROGRAMS.into_iter().filter_map(device_with) {
        let (address, requests) = serve(site);
        let ask = |path: &str, mut args: Args| {
            args.named.insert("url", format!("http://{address}{path}"));
            device.cx.call("http.query", args).unwrap()
        };
        let fields = map! { "a b" => "c&é" };
        let answer = ask(
            "/json",
            args![; method = "POST", params = fields.clone(), data = fields, decode = true, status = true, headers = true],
        );
        assert_eq!(answer.get("dict"), Some(&map! { "up" => true }.into()), "{answer:?}");
        assert_eq!(answer.get("status"), Some(&200.into()));
        assert_eq!(
            answer.get("headers").unwrap().get("Content-Type"),
            Some(&"application/json".into())
        );
        let request = requests.lock().unwrap()[0].clone();
        assert!(
            request.starts_with("POST /json?a+b=c%26%C3%A9 ")
                && request.ends_with("\na+b=c%26%C3%A9"),
            "{request}"
        );
        let answer = ask("/missing", args![]);
        assert_eq!(answer.get("error"), Some(&"HTTP 404: Not Found".into()));
        for wrong in [
            args!["file:///x"],
            args![format!("http://{address}"); header_list = vec!["A: b\nC: d"]],
        ] {
            assert!(device.cx.call("http.query", wrong).is_err());
        }
    }
}

#[test]
fn a_server_that_never_answers_ends_the_query() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", silent.local_addr().unwrap());
    for device in PROGRAMS.into_iter().filter_map(device_with) {
        let args = args![&url; opts = map! { "http_request_timeout" => 0.2 }, status = true];
        let answer = device.cx.call("http.query", args).unwrap();
        assert!(answer.get("error").unwrap().to_string().contains("timed out"), "{answer:?}");
        assert_eq!(answer.get("status"), Some(&0.into()));
    }
}

#[test]
fn a_state_waits_for_the_answer_that_it_wants() {
    let Some(device) = device_with("curl") else { return };
    let (address, requests) =
        serve(
            |_, count| {
                if count < 4 { ("503 Busy", "starting".into()) } else { ("200 OK", "ready".into()) }
            },
        );
    let url = format!("http://{address}/");
    let result = |state, args| device.run(state, args).unwrap().result;
    let waiting = args![&url; status = vec![200, 204], status_type = "list", r#match = "^rea", match_type = "pcre", request_interval = 0, ssl = true];
    assert_eq!(
        device.dry_run("http.wait_for_successful_query", waiting.clone()).unwrap().result,
        None
    );
    assert_eq!(result("http.query", args![&url; r#match = "starting"]), Some(false));
    assert_eq!(result("http.query", args![&url; status = 503]), Some(true));
    let report = device.run("http.wait_for_successful_query", waiting).unwrap();
    assert!(report.result == Some(true) && report.extra.contains("warnings"), "{report:?}");
    assert_eq!(report.extra.get("data").unwrap().get("text"), Some(&Value::from("ready")));
    assert_eq!(requests.lock().unwrap().len(), 4);
    assert_eq!(result("http.wait_for_successful_query", args![&url, 0; status = 418]), Some(false));
}
