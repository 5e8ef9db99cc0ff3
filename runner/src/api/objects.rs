//! The operations on objects: get, list, watch, create, patch, delete, evict and access reviews.

use bytes::Bytes;
use futures_util::stream::BoxStream;
use http::{HeaderValue, StatusCode, header};
use kube::core::params::{
    DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions, WatchParams,
};
use kuberefit::__runner::{ApiPath, Filter, Right};
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Api;
use super::discovery::{CORE_GROUP, eviction_api_version};
use super::reply::Reply;
use super::request::{Request, collection, json_body};
use crate::error::{AttemptError, Error};
use crate::retry::with_retries;

/// The number of objects in one page of a list. kubectl uses the same number.
const PAGE_SIZE: u32 = 500;
const ACCESS_REVIEWS_PATH: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

/// The only part of a list that is parsed here. The items stay as bytes.
#[derive(Deserialize)]
struct Page {
    metadata: PageMetadata,
}

#[derive(Deserialize)]
struct PageMetadata {
    #[serde(default, rename = "continue")]
    continue_token: String,
}

impl Api {
    /// Gets an object. The reply is either the object or a 404 that says that it does not exist.
    pub(super) async fn get_reply(&self, object: &ApiPath) -> Result<Reply, AttemptError> {
        let request = collection(object).get(&object.name, &GetParams::default())?;
        let is_absent = |reply: &Reply| reply.is_not_found(&object.name);
        self.call_accepting(request, &format!("get {object}"), is_absent)
            .await
    }

    /// Returns an object's JSON, or `None` if the object does not exist.
    pub(crate) async fn get(&self, object: &ApiPath) -> Result<Option<Bytes>, AttemptError> {
        let reply = self.get_reply(object).await?;
        Ok(reply.status.is_success().then_some(reply.body))
    }

    /// Returns all pages of one consistent list.
    pub(crate) async fn list(
        &self,
        at: &ApiPath,
        filter: &Filter,
    ) -> Result<Vec<Bytes>, AttemptError> {
        let action = format!("list {at}");
        let mut params = ListParams {
            label_selector: non_empty(&filter.label_selector),
            field_selector: non_empty(&filter.field_selector),
            limit: Some(PAGE_SIZE),
            ..ListParams::default()
        };
        let mut pages = Vec::new();
        loop {
            let request = collection(at).list(&params)?;
            let reply = if pages.is_empty() {
                self.call(request, &action).await?
            } else {
                // Retrying here saves the caller from reading the earlier pages again.
                with_retries(|| self.call_accepting(request.clone(), &action, has_expired)).await?
            };
            if has_expired(&reply) {
                // etcd has compacted the resourceVersion of the earlier pages. The server offers to
                // continue from a later one, but the pages would then show different moments. So
                // start again with a single request for everything, which cannot expire.
                pages.clear();
                params.limit = None;
                params.continue_token = None;
                continue;
            }
            // A page can be short, or empty, and still not be the last.
            let continue_token = reply.json::<Page>()?.metadata.continue_token;
            pages.push(reply.body);
            if continue_token.is_empty() {
                return Ok(pages);
            }
            params.limit = Some(PAGE_SIZE);
            params.continue_token = Some(continue_token);
        }
    }

    /// Returns a stream that has an item whenever a selected object has changed, or `None` if the
    /// server does not open the watch.
    pub(crate) async fn watch(
        &self,
        at: &ApiPath,
        filter: &Filter,
    ) -> Option<BoxStream<'static, ()>> {
        let params = WatchParams {
            label_selector: non_empty(&filter.label_selector),
            field_selector: non_empty(&filter.field_selector),
            ..WatchParams::default()
        };
        // This version cannot expire, and the server answers it from its cache.
        let any_version = "0";
        self.open_stream(collection(at).watch(&params, any_version).ok()?)
            .await
    }

    pub(crate) async fn create(&self, at: &ApiPath, manifest: &Value) -> Result<(), AttemptError> {
        let request = collection(at).create(&PostParams::default(), json_body(manifest))?;
        self.call(request, &format!("create {at}")).await?;
        Ok(())
    }

    /// Returns the object as the server would store it, without creating it.
    pub(crate) async fn preview_create(
        &self,
        at: &ApiPath,
        manifest: &Value,
    ) -> Result<Bytes, AttemptError> {
        let request = dry_run_request(at, manifest)?;
        let reply = self
            .call(request, &format!("create {at} in a dry run"))
            .await?;
        Ok(reply.body)
    }

    /// Like [`preview_create`](Self::preview_create), but returns `None` if the server refuses the
    /// object, for example because a quota has no room for a second one.
    pub(crate) async fn preview_create_if_allowed(
        &self,
        at: &ApiPath,
        manifest: &Value,
    ) -> Result<Option<Bytes>, AttemptError> {
        let request = dry_run_request(at, manifest)?;
        let is_refusal = |reply: &Reply| matches!(reply.status.as_u16(), 400 | 403 | 422);
        let action = format!("create {at} in a dry run");
        let reply = self.call_accepting(request, &action, is_refusal).await?;
        Ok(reply.status.is_success().then_some(reply.body))
    }

    /// Checks that an object could be created once the existing object of that name is deleted.
    pub(crate) async fn check_can_recreate(
        &self,
        at: &ApiPath,
        manifest: &Value,
    ) -> Result<(), AttemptError> {
        let request = dry_run_request(at, manifest)?;
        let action = format!("recreate {at}, according to a dry run");
        // Accept a name conflict or an exceeded quota, because the existing object still holds the
        // name and its share of any quota.
        let is_due_to_existing_object =
            |reply: &Reply| reply.status == StatusCode::CONFLICT || reply.is_over_quota();
        self.call_accepting(request, &action, is_due_to_existing_object)
            .await?;
        Ok(())
    }

    /// Applies a JSON patch. Its first operation must set `metadata.resourceVersion` to the version
    /// that the caller read. If the object has changed since then, the error is transient.
    pub(crate) async fn patch(&self, object: &ApiPath, patch: &Value) -> Result<(), AttemptError> {
        let request = json_patch_request(object, patch)?;
        let may_be_outdated = |reply: &Reply| {
            reply.status == StatusCode::UNPROCESSABLE_ENTITY || reply.is_not_found(&object.name)
        };
        let reply = self
            .call_accepting(request, &format!("patch {object}"), may_be_outdated)
            .await?;
        if reply.status.is_success() {
            return Ok(());
        }

        // Find out whether the patch is invalid or only outdated. The server applies a patch before
        // it compares resource versions, so an outdated patch to a list that has shrunk gets 422
        // and not 409. Only the object's current version tells the two cases apart.
        let current: Value = self.get_reply(object).await?.json()?;
        let expected_version = &patch[0]["value"];
        if current["metadata"]["resourceVersion"] != *expected_version {
            return Err(AttemptError::transient(format!(
                "{object} changed after it was read"
            )));
        }
        let message = format!("cannot patch {object}: {}", reply.error_text());
        Err(Error::new("api-refused", message).into())
    }

    /// Deletes an object that meets the preconditions. It succeeds if the object is already gone.
    pub(crate) async fn delete(
        &self,
        object: &ApiPath,
        preconditions: Preconditions,
    ) -> Result<(), AttemptError> {
        let params = DeleteParams {
            preconditions: Some(preconditions),
            ..DeleteParams::default()
        };
        let request = collection(object).delete(&object.name, &params)?;
        let is_gone = |reply: &Reply| reply.is_not_found(&object.name);
        self.call_accepting(request, &format!("delete {object}"), is_gone)
            .await?;
        Ok(())
    }

    /// Evicts a pod. It succeeds if the pod is already gone.
    ///
    /// While a PodDisruptionBudget allows no disruption, the server responds with 429, which is
    /// returned as a transient error.
    pub(crate) async fn evict(&self, pod: &ApiPath, uid: Option<&str>) -> Result<(), AttemptError> {
        let eviction = json!({
            "apiVersion": eviction_api_version(self).await?,
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        let params = PostParams::default();
        let body = json_body(&eviction);
        let request = collection(pod).create_subresource("eviction", &pod.name, &params, body)?;
        let is_gone = |reply: &Reply| reply.is_not_found(&pod.name);
        self.call_accepting(request, &format!("evict {pod}"), is_gone)
            .await?;
        Ok(())
    }

    /// Asks whether the user has a permission, as `kubectl auth can-i` does.
    pub(crate) async fn is_allowed(&self, right: &Right) -> Result<bool, AttemptError> {
        let group = match right.at.api_version.split_once('/') {
            Some((group, _version)) => group,
            None => CORE_GROUP,
        };
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {
                "verb": right.verb,
                "group": group,
                "resource": right.at.resource,
                "subresource": right.subresource,
                "namespace": right.at.namespace,
                "name": right.at.name,
            }},
        });
        let reviews = kube::core::Request::new(ACCESS_REVIEWS_PATH);
        let request = reviews.create(&PostParams::default(), json_body(&review))?;
        let lacks_access_reviews =
            |reply: &Reply| self.is_management_plane && matches!(reply.status.as_u16(), 403..=405);
        let reply = self
            .call_accepting(request, "check RBAC permissions", lacks_access_reviews)
            .await?;
        if lacks_access_reviews(&reply) {
            // Without access reviews the permission cannot be checked, so assume that it is
            // granted.
            return Ok(true);
        }
        let completed_review: Value = reply.json()?;
        Ok(completed_review["status"]["allowed"] == true)
    }
}

fn non_empty(selector: &str) -> Option<String> {
    (!selector.is_empty()).then(|| selector.to_owned())
}

/// Tells whether the continue token of a paginated list has expired.
fn has_expired(reply: &Reply) -> bool {
    reply.status == StatusCode::GONE
}

fn dry_run_request(at: &ApiPath, manifest: &Value) -> Result<Request, AttemptError> {
    let params = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    Ok(collection(at).create(&params, json_body(manifest))?)
}

/// Builds the request for a JSON patch.
///
/// kube's `Patch::Json` needs another crate, and a typed copy of the patch. kube's merge patch
/// sends any JSON unchanged, so this builds a merge patch and replaces the content type.
fn json_patch_request(object: &ApiPath, patch: &Value) -> Result<Request, AttemptError> {
    let params = PatchParams::default();
    let mut request = collection(object).patch(&object.name, &params, &Patch::Merge(patch))?;
    let json_patch = HeaderValue::from_static("application/json-patch+json");
    request
        .headers_mut()
        .insert(header::CONTENT_TYPE, json_patch);
    Ok(request)
}
