//! Checks a commit's signature with the programs that Git uses for it. libgit2 only finds the signature.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};

use super::revision::{Revision, short};
use crate::program::{self, Failure};

const KEY_BEGINS: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const KEY_ENDS: &str = "-----END PGP PUBLIC KEY BLOCK-----";

/// A file of `allowed_signers` lines and armoured OpenPGP keys, as the two programs want it.
#[derive(Default)]
struct Signers {
    ssh: String,
    keyring: Vec<u8>,
}

impl Signers {
    fn parse(text: &str) -> Option<Self> {
        let mut signers = Self::default();
        let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        while let Some(line) = lines.next() {
            if line != KEY_BEGINS {
                signers.ssh += &format!("{line}\n");
                continue;
            }
            // Headers have a colon, and the checksum is a short line that starts with an equals sign.
            let is_data = |line: &&str| !(line.contains(':') || (line.starts_with('=') && line.len() == 5));
            let data: String = lines.by_ref().take_while(|line| *line != KEY_ENDS).filter(is_data).collect();
            BASE64_STANDARD.decode_vec(data, &mut signers.keyring).ok()?;
        }
        Some(signers)
    }
}

impl Revision<'_> {
    /// Fails unless the commit is signed by a key in the file `allowed`.
    pub fn verify(&self, allowed: &Path) -> Result<()> {
        let id = self.id();
        let shown = allowed.display();
        let text = fs::read_to_string(allowed).with_context(|| format!("--allowed-signers {shown}"))?;
        let signers =
            Signers::parse(&text).with_context(|| format!("{shown}: an OpenPGP key is damaged; export it again"))?;
        let Ok((signature, content)) = self.repo.extract_signature(&self.commit.id(), None) else {
            bail!("the commit {} is not signed, so it is not applied; push one signed by a key in {shown}", short(&id));
        };
        let scratch = tempfile::tempdir().context("checking a signature needs a scratch folder; set TMPDIR")?;
        for (name, bytes) in
            [("signature", &signature[..]), ("signers", signers.ssh.as_bytes()), ("keyring", &signers.keyring)]
        {
            fs::write(scratch.path().join(name), bytes)?;
        }
        let run = |name: &str, arguments: &[&str]| match program::run(name, arguments, scratch.path(), &content) {
            Ok(output) => Ok(String::from_utf8_lossy(&output).into_owned()),
            Err(Failure::Refused(_)) => Ok(String::new()),
            Err(Failure::Missing) => bail!("checking the signature of {} needs {name}; put it on PATH", short(&id)),
            Err(Failure::Unfinished(why)) => bail!("checking the signature of {}: {name} {why}", short(&id)),
        };
        let good = if signature.starts_with(b"-----BEGIN SSH SIGNATURE-----") {
            let mut good = false;
            for principal in run("ssh-keygen", &["-Y", "find-principals", "-f", "signers", "-s", "signature"])?.lines()
            {
                let arguments = ["-Y", "verify", "-n", "git", "-f", "signers", "-I", principal, "-s", "signature"];
                good = good || run("ssh-keygen", &arguments)?.starts_with("Good");
            }
            good
        } else {
            // A key that has expired or been revoked has another status, though the program may still succeed.
            let status =
                run("gpgv", &["--homedir", ".", "--keyring", "./keyring", "--status-fd", "1", "signature", "-"])?;
            status.lines().any(|line| line.starts_with("[GNUPG:] GOODSIG "))
        };
        anyhow::ensure!(
            good,
            "the commit {} is not signed by a valid key in {shown}, so it is not applied; push one that is",
            short(&id)
        );
        Ok(())
    }
}
