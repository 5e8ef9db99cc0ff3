//! Declares structs that read a few fields of a Kubernetes object, and skip the rest.

use serde::{Deserialize, Deserializer};

/// Reads `null` as an absent field, as Kubernetes does.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// Each field may be absent or `null`.
macro_rules! views {
    ($($(#[$doc:meta])* $name:ident { $($(#[$rename:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Default, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(crate) struct $name {
            $($(#[$rename])* #[serde(deserialize_with = "crate::view::or_default")] pub $field: $type,)*
        }
    )*};
}
pub(crate) use views;
