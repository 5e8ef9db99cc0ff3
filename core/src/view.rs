//! The `views!` macro. A view is a struct that deserializes a few fields of a Kubernetes object,
//! and skips the rest.

use serde::{Deserialize, Deserializer};

/// Reads `null` as an absent field, as Kubernetes does.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Declares one struct for each `Name { field: Type, .. }`.
///
/// Fields are read under their camelCase names. One that is absent or `null` gets its default.
macro_rules! views {
    ($(
        $(#[$struct_attribute:meta])*
        $name:ident {
            $($(#[$field_attribute:meta])* $field:ident: $type:ty),* $(,)?
        }
    )*) => {$(
        $(#[$struct_attribute])*
        #[derive(Clone, Default, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(crate) struct $name {
            $(
                $(#[$field_attribute])*
                #[serde(deserialize_with = "crate::view::or_default")]
                pub $field: $type,
            )*
        }
    )*};
}
pub(crate) use views;
