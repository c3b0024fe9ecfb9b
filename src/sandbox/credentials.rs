//! A certificate authority, a serving certificate and an administrator's token, made anew for each sandbox.

use std::{fs, path::Path};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use crate::object::Digest;

pub struct Credentials {
    authority: String,
    token: String,
}

impl Credentials {
    pub fn write(folder: &Path) -> Result<Self> {
        let mut authority = CertificateParams::new([])?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "homeward sandbox");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let key = KeyPair::generate()?;
        let serving =
            CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?.signed_by(&key, &authority)?;
        // A key that is thrown away is as good a source of secure randomness as any.
        let token = Digest::of_bytes(KeyPair::generate()?.serialized_der()).to_string();
        let files = [
            ("ca.crt", authority.pem()),
            ("tls.crt", serving.pem()),
            ("tls.key", key.serialize_pem()),
            ("accounts.key", KeyPair::generate().map(|key| key.serialize_pem() + &key.public_key_pem())?),
            ("tokens.csv", format!("{token},admin,admin,system:masters\n")),
        ];
        files.iter().try_for_each(|(name, content)| fs::write(folder.join(name), content))?;
        Ok(Self { authority: BASE64_STANDARD.encode(authority.pem()), token })
    }

    /// `servers` are names and ports.
    pub fn kubeconfig(&self, servers: &[(&str, u16)], current: &str) -> String {
        let cluster = |(name, port): &(&str, u16)| json!({"name": name, "cluster": {"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": self.authority}});
        let context = |(name, _): &(&str, u16)| json!({"name": name, "context": {"cluster": name, "user": "admin"}});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": current,
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "clusters": servers.iter().map(cluster).collect::<Vec<_>>(),
            "contexts": servers.iter().map(context).collect::<Vec<_>>(),
        });
        format!("{config:#}\n")
    }
}
