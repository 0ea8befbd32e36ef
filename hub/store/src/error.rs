use std::io;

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
    /// Until the projection is mended.
    #[error("its file has failed: {0}")]
    Failed(String),
    #[error(transparent)]
    Storage(redb::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    pub(crate) fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }

    /// The file's content is at fault, and not the disk or the caller.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged(_))
    }

    /// The same fault, to be told again.
    pub(crate) fn repeat(&self) -> Self {
        match self {
            Self::Damaged(cause) => Self::damaged(cause),
            Self::Failed(cause) => Self::Failed(cause.clone()),
            other => Self::Failed(other.to_string()),
        }
    }
}

impl From<redb::Error> for Error {
    fn from(cause: redb::Error) -> Self {
        use io::ErrorKind::{InvalidData, UnexpectedEof};
        match cause {
            redb::Error::Corrupted(cause) => Self::Damaged(cause),
            redb::Error::Io(cause) if matches!(cause.kind(), InvalidData | UnexpectedEof) => Self::damaged(cause),
            other => Self::Storage(other),
        }
    }
}

macro_rules! from_redb {
    ($($error:ident),+) => {$(
        impl From<redb::$error> for Error {
            fn from(cause: redb::$error) -> Self {
                redb::Error::from(cause).into()
            }
        }
    )+};
}

from_redb!(CommitError, CompactionError, DatabaseError, SetDurabilityError, StorageError, TableError, TransactionError);
