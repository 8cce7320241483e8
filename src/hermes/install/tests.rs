use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use tempfile::TempDir;

use super::*;

/// A Python environment with Hermes 0.19's files, whose interpreter is a script that logs each
/// question. It has a gateway while the file `gateway` exists, and crashes while `broken` does.
struct Venv(TempDir);

impl Venv {
    fn new() -> Self {
        let venv = Self(TempDir::new().unwrap());
        let root = venv.0.path().display();
        let package = venv.path("lib/python3/site-packages");
        fs::create_dir_all(package.join("hermes_cli")).unwrap();
        fs::create_dir(venv.path("bin")).unwrap();
        fs::write(package.join("hermes_cli/__init__.py"), "__version__ = \"0.19.0\"\n").unwrap();
        fs::write(venv.path("pyvenv.cfg"), "").unwrap();
        let python = format!(
            "#!/bin/sh\ncd {root}; shift; echo \"$*\" >> asked\n[ -e broken ] && exit 1\n\
             case $1 in --version) echo Install directory: {};; chat) echo usage;;\n\
             *) [ -e gateway ] || {{ echo \"invalid choice: $2\" >&2; exit 2; }};; esac\n",
            package.display()
        );
        venv.write("bin/python", &python);
        let entry_point = format!(
            "#!/bin/sh\n'''exec' {root}/bin/python \"$0\" \"$@\"\n' '''\nimport sys\n\
             from hermes_cli.main import main\nif __name__ == '__main__':\n    sys.exit(main())\n"
        );
        venv.write("bin/hermes", &entry_point);
        venv.write("wrapper", &format!("#!/bin/sh\nexec {root}/bin/hermes \"$@\"\n"));
        venv.write("opaque", "#!/bin/sh\nexec \"${0%/*}\"/wrapper \"$@\"\n");
        venv
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, script: &str) {
        crate::testing::write_from_another_process(&self.path(name), script);
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    async fn has_gateway(&self, launcher: &str, env: &Environment) -> Result<bool, Error> {
        let install = Install::find(self.path(launcher).to_str().unwrap(), env)?;
        Ok(install.features(env, &Deadline::after(Duration::from_secs(60))).await?.gateway)
    }

    fn times_asked(&self) -> usize {
        fs::read_to_string(self.path("asked")).unwrap_or_default().matches("ensure").count()
    }
}

#[tokio::test]
async fn an_old_package_answers_only_for_its_own_launcher() {
    let (venv, plain) = (Venv::new(), Environment::default());
    venv.write("gateway", "");
    assert!(!venv.has_gateway("bin/hermes", &plain).await.unwrap());
    assert_eq!(venv.times_asked(), 0);
    assert!(venv.has_gateway("wrapper", &plain).await.unwrap());
    let redirected = Environment::from_iter([("PYTHONPATH", "/checkout")]);
    assert!(venv.has_gateway("bin/hermes", &redirected).await.unwrap());
}

#[tokio::test]
async fn hermes_is_asked_once_until_the_package_that_it_named_changes() {
    let (venv, env) = (Venv::new(), Environment::default());
    let ask = || venv.has_gateway("opaque", &env);
    assert_eq!(tokio::try_join!(ask(), ask()).unwrap(), (false, false));
    assert!(!ask().await.unwrap());
    assert_eq!(venv.times_asked(), 1);
    venv.write("gateway", "");
    venv.write("lib/python3/site-packages/hermes_cli/__init__.py", "");
    assert!(ask().await.unwrap());
}

#[tokio::test]
async fn a_failure_to_answer_is_not_remembered() {
    let (venv, env) = (Venv::new(), Environment::default());
    venv.write("gateway", "");
    venv.write("broken", "");
    assert_eq!(venv.has_gateway("wrapper", &env).await.unwrap_err().code(), "EXITED");
    fs::remove_file(venv.path("broken")).unwrap();
    assert!(venv.has_gateway("wrapper", &env).await.unwrap());
}
