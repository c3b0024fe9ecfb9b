//! Requests that are not for objects: a page of a Service through its API server's proxy, a URL, and a pod's log.

use std::{io::Read, time::Duration};

use http::Method;
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::{
    error::{Cause, Error, Result},
    resource::escape,
    server::{DEADLINE, Server, silent},
};
use crate::{object::ObjectId, web, words::one_line};

/// No more of an answer is read than this.
const MOST_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct ServicePort<'a> {
    pub namespace: &'a str,
    pub service: &'a str,
    /// Its number or its name.
    pub port: &'a str,
    pub uses_tls: bool,
}

/// An answer, whatever its status. A redirect is not followed.
#[derive(Debug)]
pub struct Page {
    pub status: u16,
    pub body: Vec<u8>,
    pub is_cut_short: bool,
}

impl Page {
    fn new(status: http::StatusCode, body: Vec<u8>) -> Self {
        Self { status: status.as_u16(), is_cut_short: body.len() >= MOST_BYTES, body }
    }
}

impl Server {
    pub async fn get_from_service(&self, to: ServicePort<'_>, path: &str, deadline: Duration) -> Result<Page> {
        let scheme = if to.uses_tls { "https" } else { "http" };
        let service = format!("{scheme}:{}:{}", escape(to.service), escape(to.port));
        self.page(&format!("/api/v1/namespaces/{}/services/{service}/proxy{path}", escape(to.namespace)), deadline)
            .await
    }

    pub async fn log(&self, pod: &ObjectId, container: &str, lines: usize) -> Result<String> {
        let (namespace, name, container) = (escape(&pod.namespace), escape(&pod.name), escape(container));
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/log?container={container}&tailLines={lines}");
        let page = self.page(&path, DEADLINE).await?;
        match serde_json::from_slice(&page.body) {
            Ok(status) if page.status >= 400 => Err(Error::from_status(&status, false)),
            _ => Ok(String::from_utf8_lossy(&page.body).into()),
        }
    }

    /// The status may be an application's. So unlike with any other call, it says nothing of the server or our login.
    async fn page(&self, path: &str, deadline: Duration) -> Result<Page> {
        let request = self.request(Method::GET, path, None, "*/*")?.map(Into::into);
        let read = async {
            let (head, mut frames) = self.client.send(request).await?.into_parts();
            let mut body = Vec::new();
            while body.len() < MOST_BYTES
                && let Some(frame) = frames.frame().await
            {
                body.extend(frame?.into_data().unwrap_or_default());
            }
            Ok(Page::new(head.status, body))
        };
        let page = timeout(deadline, read).await.map_err(|_| silent(deadline));
        let page = page.and_then(|page| page.map_err(|error| Error::from_kube(error, false)));
        self.shared.count(&self.place, "read", page.is_ok());
        page
    }
}

pub async fn get_from_url(url: &str, deadline: Duration) -> Result<Page> {
    let request = web::agent(deadline).get(url).config().max_redirects(0).http_status_as_error(false).build();
    let read = move || {
        let (head, mut answer) = request.call()?.into_parts();
        let mut body = Vec::new();
        answer.as_reader().take(MOST_BYTES as u64).read_to_end(&mut body)?;
        Ok::<_, ureq::Error>(Page::new(head.status, body))
    };
    let unreachable = |error: &dyn std::error::Error| Error::new(Cause::Unreachable, one_line(&error.to_string()));
    tokio::task::spawn_blocking(read).await.map_err(|error| unreachable(&error))?.map_err(|error| unreachable(&error))
}
