//! Finds etcd and the Kubernetes servers, or fetches pinned conda-forge builds of them into the user's cache.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Cursor, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use bzip2::read::BzDecoder;
use indicatif::{ProgressBar, ProgressStyle};
use rattler_conda_types::{Channel, ChannelConfig};
use ruzstd::decoding::StreamingDecoder;
use sha2::{Digest, Sha256};
use zip::ZipArchive;

use crate::{object::Cluster, words::some};

pub struct Programs {
    pub etcd: PathBuf,
    current: Kubernetes,
    old: BTreeMap<Cluster, Kubernetes>,
}

pub struct Kubernetes {
    pub api_server: PathBuf,
    pub controller_manager: PathBuf,
}

/// A linux-64 build. The programs in each are statically linked.
struct Package {
    file: &'static str,
    bytes: u64,
    sha256: &'static str,
}

const ETCD: Package = Package {
    file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    bytes: 23_939_076,
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
};
const KUBERNETES: Package = Package {
    file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
    bytes: 62_080_794,
    sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
};

/// For trying a move away from an old cluster.
const OLD_KUBERNETES: [(&str, Package); 2] = [
    (
        "1.21",
        Package {
            file: "kubernetes-server-1.21.2-h77c71de_0.tar.bz2",
            bytes: 73_965_196,
            sha256: "2fa5773051e42b38df8ef9a20485ebbe5920e1ce3789e38568b7121766a13005",
        },
    ),
    (
        "1.25",
        Package {
            file: "kubernetes-server-1.25.3-h449c3f6_0.conda",
            bytes: 67_457_666,
            sha256: "3b8410040ff355d871ce90bcbccc6fba8482d097411da99a73d7bfb7e13bf264",
        },
    ),
];

const BY_HAND: &str =
    "put etcd, kube-apiserver and kube-controller-manager on PATH, or name their folder with --bin-dir";

impl Programs {
    /// This blocks while it downloads. `old` gives some clusters an older version of Kubernetes.
    pub fn find(folder: Option<&Path>, old: &[(Cluster, String)]) -> Result<Self> {
        let find = |name: &str, package: &Package| {
            if let Some(program) = folder.map(|folder| folder.join(name)) {
                ensure!(program.is_file(), "{} does not exist; check --bin-dir", program.display());
                return Ok(std::path::absolute(program)?);
            }
            match crate::program::find(name) {
                Some(program) => Ok(program),
                None => Ok(package
                    .install()
                    .with_context(|| format!("{name} is not on PATH, and cannot be fetched; {BY_HAND}"))?
                    .join("bin")
                    .join(name)),
            }
        };
        let old = old.iter().map(|(cluster, version)| Ok((cluster.clone(), Kubernetes::old(version)?)));
        Ok(Self {
            old: old.collect::<Result<_>>()?,
            etcd: find("etcd", &ETCD)?,
            current: Kubernetes {
                api_server: find("kube-apiserver", &KUBERNETES)?,
                controller_manager: find("kube-controller-manager", &KUBERNETES)?,
            },
        })
    }

    pub fn of(&self, cluster: &str) -> &Kubernetes {
        self.old.get(&Cluster::from(cluster)).unwrap_or(&self.current)
    }
}

impl Kubernetes {
    fn old(version: &str) -> Result<Self> {
        let Some((_, package)) = OLD_KUBERNETES.iter().find(|(known, _)| *known == version) else {
            bail!("--old has no Kubernetes {version}; it has {}", some(OLD_KUBERNETES.map(|(known, _)| known), 5));
        };
        let folder = package.install().with_context(|| format!("Kubernetes {version} cannot be fetched"))?.join("bin");
        Ok(Self {
            api_server: folder.join("kube-apiserver"),
            controller_manager: folder.join("kube-controller-manager"),
        })
    }
}

impl Package {
    /// The folder appears in one rename, after the checksum has passed. So it is whole if it is there.
    fn install(&self) -> Result<PathBuf> {
        ensure!(cfg!(all(target_os = "linux", target_arch = "x86_64")), "builds are pinned only for Linux on x86-64");
        let cache =
            dirs::cache_dir().context("there is no cache folder; set XDG_CACHE_HOME")?.join("homeward/programs");
        let installed = cache.join(self.file.trim_end_matches(".conda").trim_end_matches(".tar.bz2"));
        if installed.is_dir() {
            return Ok(installed);
        }
        fs::create_dir_all(&cache).with_context(|| format!("creating {}", cache.display()))?;
        let lock = File::create(cache.join("lock"))?;
        lock.lock()?;
        if !installed.is_dir() {
            let scratch = cache.join("incoming");
            fs::remove_dir_all(&scratch).ok();
            self.unpack(&self.download(&cache)?, &scratch)?;
            fs::rename(scratch, &installed)?;
        }
        Ok(installed)
    }

    fn download(&self, cache: &Path) -> Result<Vec<u8>> {
        let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(cache.to_owned()));
        let url = channel.platform_url("linux-64".parse()?).join(self.file)?;
        let agent = crate::web::agent(Duration::from_secs(1800));
        writeln!(
            io::stderr(),
            "Fetching {} ({} MB) from conda-forge into {}",
            self.file,
            self.bytes / 1_000_000,
            cache.display()
        )
        .ok();
        let bar = ProgressBar::new(self.bytes)
            .with_style(ProgressStyle::with_template("{bar:40.cyan/dim} {bytes}/{total_bytes}, {eta} left")?);
        let body = agent.get(url.as_str()).call()?.into_body().into_reader();
        let archive = self.read_verified(bar.wrap_read(body));
        bar.finish_and_clear();
        archive
    }

    fn read_verified(&self, body: impl Read) -> Result<Vec<u8>> {
        let mut archive = Vec::new();
        body.take(self.bytes + 1).read_to_end(&mut archive)?;
        if hex::encode(Sha256::digest(&archive)) != self.sha256 {
            bail!("{} does not have its pinned checksum, so it was not used", self.file);
        }
        Ok(archive)
    }

    /// A package is a bzip2 tarball, or in the newer `.conda` format a zip file that holds zstd tarballs.
    fn unpack(&self, archive: &[u8], folder: &Path) -> Result<()> {
        let Some(name) = self.file.strip_suffix(".conda") else {
            return Ok(tar::Archive::new(BzDecoder::new(archive)).unpack(folder)?);
        };
        let mut zip = ZipArchive::new(Cursor::new(archive))?;
        // `info` has the licences, and `pkg` the programs.
        for part in ["info", "pkg"] {
            let tarball = StreamingDecoder::new(zip.by_name(&format!("{part}-{name}.tar.zst"))?)?;
            tar::Archive::new(tarball).unpack(folder)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_is_used_only_if_it_has_the_pinned_checksum() {
        let sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        let package = Package { file: "abc.conda", bytes: 3, sha256 };
        assert_eq!(package.read_verified(&b"abc"[..]).unwrap(), b"abc");
        for wrong in ["abd", "ab", "abcd"] {
            let error = package.read_verified(wrong.as_bytes()).unwrap_err();
            assert!(error.to_string().contains("pinned checksum"), "{error}");
        }
    }
}
