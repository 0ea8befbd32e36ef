pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller's mistake.
    #[error("{0}")]
    Query(String),
    #[error("it has format {0}, which a later version of Tenko wrote; upgrade Tenko")]
    Format(u32),
    #[error("it is damaged: {0}")]
    Damaged(String),
    #[error(transparent)]
    Storage(redb::Error),
}

impl Error {
    pub(crate) fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }
}

macro_rules! from_redb {
    ($($error:ident),+) => {$(
        impl From<redb::$error> for Error {
            fn from(cause: redb::$error) -> Self {
                Self::Storage(cause.into())
            }
        }
    )+};
}

from_redb!(CommitError, DatabaseError, SetDurabilityError, StorageError, TableError, TransactionError);
