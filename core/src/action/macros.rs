//! The macro that turns a list of kinds into an enum.

/// Defines an enum with one variant for each listed struct. The enum is stored with a `type`
/// field, converts from each struct, and dereferences to the trait that they all implement.
macro_rules! kinds {
    (
        $(#[$enum_attribute:meta])*
        $name:ident: $shared_trait:ident {
            $($(#[$attribute:meta])* $kind:ident = $stored_name:literal,)*
        }
    ) => {
        $(#[$enum_attribute])*
        #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(tag = "type")]
        pub(crate) enum $name {
            $($(#[$attribute])* #[serde(rename = $stored_name)] $kind($kind),)*
        }

        impl $name {
            /// The kind's name in a stored plan.
            #[allow(dead_code, reason = "only some lists of kinds need it")]
            pub(crate) fn stored_name(&self) -> &'static str {
                match self {
                    $(Self::$kind(_) => $stored_name,)*
                }
            }
        }

        impl std::ops::Deref for $name {
            type Target = dyn $shared_trait;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$kind(kind) => kind,)*
                }
            }
        }

        impl std::ops::DerefMut for $name {
            fn deref_mut(&mut self) -> &mut Self::Target {
                match self {
                    $(Self::$kind(kind) => kind,)*
                }
            }
        }

        $(
            impl From<$kind> for $name {
                fn from(kind: $kind) -> Self {
                    Self::$kind(kind)
                }
            }
        )*
    };
}
