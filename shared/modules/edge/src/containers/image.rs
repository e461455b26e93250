//! The `docker_image` states.

use pinch_runtime::{Args, Extra, OneOrMany, Report, Result, Step, fail, states};
use pinch_system::{check, source};
use pinch_value::{Map, map};

use super::{engine, field, inspect, options, run};

states! {
    /// Makes sure that an image is on the device. It is pulled, or loaded from the archive `load`,
    /// or built from the folder `build`. With `force`, or when a watched state changes, that is
    /// done though it is there.
    #[lacks = "sls base=opensuse/python pillar pillarenv insecure_registry nocache rm=True cache=True"]
    #[ignores = "client_timeout *"]
    "docker_image.present" fn present(
        step, name: String, tag: Option<String> = None, build: Option<String> = None,
        load: Option<String> = None, force: bool = false, dockerfile: Option<String> = None,
        buildargs: Map = Map::new(),
    ) {
        let name = tag.map_or(name.clone(), |tag| format!("{name}:{tag}"));
        let old = id(step, &name)?;
        if old.is_some() && !force {
            return Ok(Report::unchanged(format!("Image {name} already present")));
        }
        let done = match (&build, &load) {
            (Some(_), Some(_)) => fail!("Only one of 'build' or 'load' is permitted."),
            (Some(_), _) => "built",
            (_, Some(_)) => "loaded",
            _ => "pulled",
        };
        if step.test {
            return Ok(Report::pending(format!("Image {name} will be {done}"), Map::new()));
        }
        if let Some(folder) = build {
            let mut tool = engine(step, &["build", "--quiet", "--tag", &name]);
            let file = dockerfile.map(|it| std::path::Path::new(&folder).join(it).display().to_string());
            for argument in options::items(&buildargs.into(), '=') {
                // Given only a name, the engine takes the value from its environment, which `ps` does not show.
                match argument.split_once('=').filter(|(key, _)| !steers_engine(key)) {
                    Some((key, value)) => tool.env(key, value).args(&["--build-arg", key]),
                    None => tool.args(&["--build-arg", &argument]),
                };
            }
            tool.option("--file", file.as_deref()).arg(check::absolute("build", &folder)?).run()?;
        } else if let Some(archive) = load {
            engine(step, &["load", "--quiet", "--input"]).path(&source::fetch(step, &archive, step.saltenv)?).run()?;
        } else {
            run(step, &["pull", "--quiet", &name])?;
        }
        match id(step, &name)? {
            None => fail!("Image {name} is not among what was {done}"),
            new if new == old => Ok(Report::unchanged(format!("Image {name} was {done}, but there were no changes"))),
            new => Ok(Report::changed(format!("Image {name} was {done}"), map! { "old" => old, "new" => new })),
        }
    }

    /// Removes the image `name`, or `images`. `force` is the engine's own.
    "docker_image.absent" fn absent(
        step, name: String, images: OneOrMany<String> = OneOrMany::default(), force: bool = false,
    ) {
        let mut found = Vec::new();
        for name in if images.0.is_empty() { vec![name] } else { images.0 } {
            found.extend(id(step, &name)?.map(|_| name));
        }
        if found.is_empty() {
            return Ok(Report::unchanged("All specified images are not present"));
        }
        let changes = map! { "removed" => found.clone() };
        if step.test {
            return Ok(Report::pending("The images will be removed", changes));
        }
        engine(step, &["rmi"]).flag(force, "--force").strings(&found).run()?;
        Ok(Report::changed("The images were removed", changes))
    }

    /// Gets an image again because a state that it watches has changed.
    "docker_image.mod_watch" fn mod_watch(step, name: String, sfun: String = "present".into(), kwargs: Extra) {
        let mut named = kwargs.0;
        named.insert("name", name);
        named.extend((sfun == "present").then_some(("force", true)));
        step.run_state(&format!("docker_image.{sfun}"), Args::named(named))
    }
}

/// Whether the engine's own command would act on this variable.
fn steers_engine(name: &str) -> bool {
    let names = "HOME PATH TMPDIR DOCKER_HOST DOCKER_CONFIG DOCKER_CONTEXT CONTAINER_HOST";
    names.split(' ').any(|it| it == name) || name.starts_with("LD_") || name.starts_with("XDG_")
}

pub fn id(step: &Step, name: &str) -> Result<Option<String>> {
    Ok(inspect(step, "image", name)?.map(|about| field(&about, &["Id"])))
}
